package lex

import (
	"flag"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestHighlight(t *testing.T) {
	code := "%time 1\nfor range len(\"é\") + 2 { x.len() } // c"
	var got []string
	for _, span := range Highlight(code) {
		kind := map[SpanKind]string{Keyword: "k", Builtin: "b", String: "s", Number: "n", Comment: "c", MagicLine: "m"}[span.Kind]
		got = append(got, kind+":"+code[span.Start:span.End])
	}
	if want := []string{"m:%time 1", "k:for", "k:range", "b:len", `s:"é"`, "n:2", "c:// c"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStatements(t *testing.T) {
	for code, want := range map[string]string{
		"for a; b; c {}; d\ne":         `["for a ; b ; c { } ;" "d \n" "e "]`,
		"a &&\n!b\n!c \\\nd `\ne?":     `["a && ! b \n" "!c \\\nd ` + "`" + `" "e?"]`,
		"%%time\nx":                    `["%%time"]`,
		"type T int /* a\nb */ x":      `["type T int " "x "]`,
		"#| cap: (\n//gonb:%cd /*\ny;": `["//gonb:%cd /*" "y ;"]`,
	} {
		var got []string
		for _, statement := range Scan(code).Statements() {
			var words []string
			for _, token := range statement {
				words = append(words, token.Text)
			}
			got = append(got, strings.Join(words, " "))
		}
		if fmt.Sprintf("%q", got) != want {
			t.Errorf("%q: got %q, want %s", code, got, want)
		}
	}
}

func TestTokensAreAsWritten(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	word := rapid.SampledFrom(strings.Split("x,é,1,(,),;, ,\n,\n,\r,\",`,',//,/*,*/,%time ,%%,!,?, \\,#|,//gonb:,for ,\xff,\x00", ","))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(word, 8, 40).Draw(t, "words"), "")
		for _, tokens := range []iter.Seq[Token]{Tokens(text), Expanded(text)} {
			end := 0
			for token := range tokens {
				if token.Start < end || strings.TrimSpace(text[end:token.Start]) != "" || !strings.HasPrefix(text[token.Start:], token.Text) ||
					token.Line != strings.Count(text[:token.Start], "\n") {
					t.Fatalf("%q: after offset %d comes %+v", text, end, token)
				}
				end = token.End()
			}
			if strings.TrimSpace(text[end:]) != "" {
				t.Fatalf("%q: the tokens end at %d", text, end)
			}
		}
	})
}
