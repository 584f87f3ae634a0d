// Package released has a folder in testdata for each release, with files that it wrote.
// Every later version must open them whole, so they are never written again.
package released
