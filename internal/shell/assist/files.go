package assist

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// maxFiles bounds the answer in a folder such as a data set's.
const maxFiles = 1000

// completeFile returns the paths that start with prefix. Folders end in a
// slash. With expandHome, a leading "~/" means what it does in a shell.
func completeFile(prefix string, expandHome bool) []Match {
	folder, base := filepath.Split(prefix)
	dir := folder + "."
	if rest, ok := strings.CutPrefix(dir, "~/"); ok && expandHome {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil
		}
		dir = filepath.Join(home, rest)
	}
	entries, _ := os.ReadDir(dir) // a folder that cannot be read offers nothing
	var matches []Match
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasPrefix(name, base) || base == "" && name[0] == '.' {
			continue
		}
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.IsDir() {
			name += "/"
		}
		if matches = append(matches, Match{Text: folder + name, Kind: kindPath}); len(matches) == maxFiles {
			break
		}
	}
	return matches
}

// completeFileInString completes the text of a Go string that opened with quote.
func completeFileInString(text string, quote byte) []Match {
	if quote == '`' {
		return completeFile(text, false)
	}
	prefix, err := strconv.Unquote(`"` + text + `"`)
	if err != nil {
		return nil
	}
	matches := completeFile(prefix, false)
	for i, match := range matches {
		quoted := strconv.Quote(match.Text)
		matches[i].Text = quoted[1 : len(quoted)-1]
	}
	return matches
}

// completeFileArgument completes a word of a command's arguments. A name that a
// shell would split or act on comes back quoted.
func completeFileArgument(word string, onlyFolders bool) []Match {
	matches := completeFile(word, true)
	if onlyFolders {
		matches = slices.DeleteFunc(matches, func(m Match) bool { return !strings.HasSuffix(m.Text, "/") })
	}
	for i, match := range matches {
		if strings.ContainsAny(match.Text, " \t\n\"'`$&|;<>()[]{}*?#!") {
			rest, inHome := strings.CutPrefix(match.Text, "~/")
			matches[i].Text = "'" + strings.ReplaceAll(rest, "'", `'"'"'`) + "'"
			if inHome {
				matches[i].Text = "~/" + matches[i].Text
			}
		}
	}
	return matches
}
