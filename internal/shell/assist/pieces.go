package assist

import (
	"go/token"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/lex"
)

// A piece is one top-level statement, declaration or magic line, with the
// comments before it. Pieces are parsed one by one, so a mistake in one hides
// nothing in the others.
type piece struct {
	start, end int
	tokens     []lex.Token // without comments, or the semicolon at its end
	comment    lex.Token   // the last one
	// magic is the name of the magic that starts the piece, if one does. The
	// tokens are then those of its arguments, read as Go.
	magic     string
	codeStart int // where its Go begins
}

func (p *piece) startsWith(kind token.Token) bool {
	return len(p.tokens) > 0 && p.tokens[0].Kind == kind
}

// isCommand reports whether the piece runs a program.
func (p *piece) isCommand() bool { return p.magic != "" && !strings.HasPrefix(p.magic, "%") }

// isDeclaration reports whether the piece belongs at package level, where
// others may refer forward to it.
func (p *piece) isDeclaration() bool {
	return len(p.tokens) > 0 && lex.IsDeclaration(p.tokens) && !p.startsWith(token.IMPORT) && !p.startsWith(token.PACKAGE)
}

// splitPieces cuts code into pieces that cover all but its option lines. There is at least one.
func splitPieces(code string) []*piece {
	from := lex.OptionsEnd(code)
	pieces := []*piece{{start: from, codeStart: from, end: len(code)}}
	for t := range lex.Expanded(code) {
		switch p := pieces[len(pieces)-1]; {
		case t.Start == len(code): // the code is only unfinished
		case t.Ends:
			p.end = t.End()
			pieces = append(pieces, &piece{start: p.end, codeStart: p.end, end: len(code)})
		case t.Kind == token.COMMENT:
			p.comment = t
		case t.Magic == nil:
			p.tokens = append(p.tokens, t)
		case t.Magic.Name != "?":
			p.magic, p.codeStart = t.Magic.Name, t.End()
		}
	}
	return pieces
}

// pieceAt returns the piece that holds offset.
func pieceAt(pieces []*piece, offset int) *piece {
	for _, p := range pieces {
		if offset < p.end {
			return p
		}
	}
	return pieces[len(pieces)-1]
}
