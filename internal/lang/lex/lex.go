// Package lex reads a cell as Go's tokens and the magics among them. The compiler,
// completion, memory reports and the splitting of scripts all go by it.
//
// Invariants:
//   - Any text can be read, however broken or unfinished.
//   - Tokens come in order and do not overlap.
package lex

import (
	"go/scanner"
	"go/token"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unsafe"
)

// A Token is one of Go's, comments included, or a magic's line.
type Token struct {
	Kind  token.Token // ILLEGAL for a magic
	Magic *Magic
	Text  string // as written
	Start int
	Line  int  // from 0
	Depth int  // of the brackets around it
	Open  bool // it is a literal or a comment that is never closed
	Ends  bool // it is the last of a top-level statement or declaration
}

// End is the offset after the token.
func (t Token) End() int { return t.Start + len(t.Text) }

// RunsOn reports whether the token would take in a further line.
func (t Token) RunsOn() bool { return t.Open && (t.Kind == token.COMMENT || t.Text[0] == '`') }

// optionLines are Quarto's. It wants "//|" in Go, but its manual shows "#|".
var optionLines = regexp.MustCompile(`\A(?:\s*(?:#|//)[ \t]*\|.*)*`)

// OptionsEnd returns the end of the option lines at the top of a cell, which are comments.
func OptionsEnd(text string) int { return len(optionLines.FindString(text)) }

// Tokens yields the tokens of a cell, and goes on into the body of a cell magic.
// A magic starts a line where a top-level statement could; elsewhere % and ! are Go's.
func Tokens(text string) iter.Seq[Token] {
	return func(yield func(Token) bool) {
		last := Token{Kind: token.COMMENT, Text: text[:OptionsEnd(text)]} // that is not Go
		if last.Text != "" && !yield(last) {
			return
		}
	resume:
		atStart, inHeader, previous := true, false, token.SEMICOLON
		for t := range goTokens(text, last.End(), last.Line+strings.Count(last.Text, "\n")) {
			if atStart {
				if last = magicAt(text, t); last.Magic != nil {
					if !yield(last) {
						return
					}
					goto resume
				}
			}
			if t.Kind != token.COMMENT {
				inHeader = inHeader || t.Depth == 0 && (t.Kind == token.FOR || t.Kind == token.IF || t.Kind == token.SWITCH)
				// The semicolons in "for a; b; c {" end nothing. A script's escape stands alone.
				t.Ends = t.Kind == token.SEMICOLON && t.Depth == 0 && (!inHeader || t.Text != ";" || previous == token.RBRACE) ||
					atStart && t.Text == `\`
				atStart, inHeader, previous = t.Ends, inHeader && !t.Ends, t.Kind
			}
			if !yield(t) {
				return
			}
		}
	}
}

// Expanded is Tokens, but each magic is followed by its arguments, read as Go,
// and then by a semicolon.
func Expanded(text string) iter.Seq[Token] {
	return func(yield func(Token) bool) {
		for t := range Tokens(text) {
			tokens := []Token{t}
			if end := t.End(); t.Magic != nil {
				tokens[0].Text, tokens[0].Ends = text[t.Start:t.Magic.NameEnd], false
				tokens = slices.AppendSeq(tokens, goTokens(text[:end], t.Magic.NameEnd, t.Line))
				tokens = append(slices.DeleteFunc(tokens, func(t Token) bool { return t.Start == end }), Token{
					Kind: token.SEMICOLON, Text: text[end:min(end+1, len(text))], Start: end, Line: t.Line + strings.Count(t.Text, "\n"), Ends: true,
				})
			}
			for _, t := range tokens {
				if !yield(t) {
					return
				}
			}
		}
	}
}

// goTokens reads text as Go from an offset, which is on that line.
func goTokens(text string, from, line int) iter.Seq[Token] {
	return func(yield func(Token) bool) {
		var s scanner.Scanner
		var open bool
		file := token.NewFileSet().AddFile("", -1, len(text)-from)
		// It only reads the bytes. A copy for each magic and each cell of a script would take quadratic time.
		s.Init(file, unsafe.Slice(unsafe.StringData(text), len(text))[from:], func(_ token.Position, problem string) {
			open = open || strings.HasSuffix(problem, "not terminated")
		}, scanner.ScanComments)
		for t := (Token{Start: from, Line: line}); ; open = false {
			pos, kind, literal := s.Scan()
			if kind == token.EOF {
				return
			}
			start, depth := from+file.Offset(pos), t.Depth
			if t.opens() {
				depth++
			}
			written := asWritten(text[start:], kind, literal)
			if start < t.End() { // the semicolon for a line break inside a comment
				start, written = t.End(), ""
			}
			t = Token{Kind: kind, Text: written, Start: start, Line: t.Line + strings.Count(text[t.Start:start], "\n"), Depth: depth, Open: open}
			if t.closes() {
				t.Depth = max(0, depth-1)
			}
			if !yield(t) {
				return
			}
		}
	}
}

func (t Token) opens() bool {
	return t.Kind == token.LPAREN || t.Kind == token.LBRACK || t.Kind == token.LBRACE
}

func (t Token) closes() bool {
	return t.Kind == token.RPAREN || t.Kind == token.RBRACK || t.Kind == token.RBRACE
}

// asWritten returns the token that starts rest. The scanner's literal lacks
// carriage returns, and has U+FFFD for a byte that is not UTF-8.
func asWritten(rest string, kind token.Token, literal string) string {
	size := len(literal)
	switch {
	case literal == "":
		size = len(kind.String())
	case kind == token.ILLEGAL && !strings.HasPrefix(rest, literal):
		size = 1
	case kind == token.COMMENT || kind == token.STRING:
		for i, matched := 0, 0; matched < len(literal); i++ {
			if rest[i] == literal[matched] {
				matched, size = matched+1, i+1
			}
		}
	}
	return rest[:min(size, len(rest))]
}
