//go:build unix

package repl

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/color"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestSuggestions(t *testing.T) {
	u := start(t, setup{})
	u.press("total := 6 * 7\r", "In [2]:")
	u.press("tot", "In [2]: total := 6 * 7")
	if want := "tot\x1b[90mal := 6 * 7\x1b[0m"; !strings.Contains(u.rawOutput(), want) {
		t.Errorf("no %q in %q", want, u.rawOutput())
	}
	u.press("\x1bf\r", "In [2]: total", "Out[2]: 42", "", "In [3]:")
	u.press("total :\x1b[C0\r", "In [3]: total := 6 * 70", "", "In [4]:")
	u.press("total +", "In [4]: total +")
	u.press("1\r", "Out[4]: 421", "", "In [5]:")

	u = start(t, setup{env: []string{"NO_COLOR=1"}})
	u.press("123\r", "In [2]:")
	u.press("1\x05\r", "Out[2]: 1", "", "In [3]:")
}

func TestEditingElsewhere(t *testing.T) {
	editor := filepath.Join(t.TempDir(), "my editor")
	const script = `#!/bin/sh
printf '%s? ' "$1"; read more || exit 3
printf '\357\273\277%s +\r\n%s\r\n' "$(cat "$2")" "$more" >"$2"
`
	must(t, os.WriteFile(editor, []byte(script), 0o700))
	u := start(t, setup{env: []string{fmt.Sprintf("EDITOR=%q add", editor)}})
	u.press("1\x1bOQ", "add?")
	u.press("2\r", "add? 2", "In [1]: 1 +", "   ...: 2")
	u.press("\x18\x05", "add?")
	u.press(ctrlD, "In [1]: 1 +", "   ...: 2", ("not edited: " + editor + ": exit status 3")[:min(99, len(editor)+27)])
	u.press("\r", "   ...: 2", "Out[1]: 3", "", "In [2]:")
}

func TestStartup(t *testing.T) {
	config := t.TempDir()
	must(t, os.Mkdir(filepath.Join(config, "gox"), 0o700))
	must(t, os.WriteFile(filepath.Join(config, "gox", "startup.gox"), []byte("func twice(n int) int { return 2 * n }\r\n\"quiet\"\r\n// %%\r\nmissing\r\n"), 0o600))
	env := []string{"GOX_STARTUP=", "XDG_CONFIG_HOME=" + config}
	u := start(t, setup{columns: 200, rows: 20, env: env})
	u.see("startup.gox:4:1: undefined: missing")
	u.press("twice(4)\r", "Out[1]: 8", "", "In [2]:")
	if strings.Contains(u.text(), "quiet") {
		t.Errorf("a result was shown:\n%s", u.text())
	}

	script := replCommand(t, env...)
	script.Stdin = strings.NewReader("twice(4)")
	if out, _ := script.CombinedOutput(); !strings.Contains(string(out), "undefined: twice") {
		t.Errorf("a script got %q", out)
	}
	start(t, setup{env: []string{"GOX_STARTUP=none.gox"}}).see("the start-up file did not run: cannot read none.gox")
}

func TestBackgroundOutputStaysAboveTheInput(t *testing.T) {
	u := start(t, setup{})
	u.press(bracketed(`go func() {
	for _, err := os.Stat("go"); err != nil; _, err = os.Stat("go") { time.Sleep(time.Millisecond) }
	fmt.Print("one, ")
	time.Sleep(50 * time.Millisecond)
	fmt.Println("two")
	time.Sleep(50 * time.Millisecond)
	display.Show("shown")
	time.Sleep(50 * time.Millisecond)
	fmt.Fprint(os.Stderr, "logged\nunfinished")
}()`)+"\r", "In [2]:")
	u.press("(1 +\r23)"+left+left, "In [2]: (1 +", "   ...: 23)")
	must(t, os.WriteFile(filepath.Join(u.cmd.Dir, "go"), nil, 0o600))
	u.seeLast("", "one, two", "shown", "logged", "In [2]: (1 +", "   ...: 23)")
	u.press("0\r", "logged", "unfinished", "In [2]: (1 +", "   ...: 203)", "Out[2]: 204", "", "In [3]:")
	u.press("!test -t 1 && echo a terminal\r", "a terminal", "", "In [4]:")
}

func TestPicturesFollowWhatTheTerminalSays(t *testing.T) {
	const cell = "m := image.NewGray(image.Rect(0, 0, 160, 80)); rand.NewChaCha8([32]byte{}).Read(m.Pix); m\r"
	for answers, want := range map[string]string{
		"\x1bP>|kitty(0.26.5)\x1b\\\x1b[?62;c":               `\x1b_Ga=T,f=100,c=20,r=5,q=2,m=1;((?s:.*)m=0;[^\x1b]*)\x1b\\`,
		"\x1bP>|iTerm2 3.5\x1b\\\x1b[?62;4c":                 `\x1b]1337;File=inline=1;width=20:([^\a]*)\a`,
		"\x1bP>|foot(1.13)\x1b\\\x1b[6;20;10t\x1b[?62;4;22c": `\x1bP0;1q"1;1;200;100#`,
		"\x1bP>|tmux 3.4\x1b\\\x1b[?1;2;4c":                  `image, 160×80`,
		"\x1b[?4;6c":                                         `image, 160×80`,
	} {
		u := start(t, setup{})
		u.press(answers+"1", "In [1]: 1")
		u.press("\x15"+cell, "In [2]:")
		match := regexp.MustCompile(want).FindStringSubmatch(u.rawOutput())
		if match == nil {
			t.Errorf("after %q: no %q in %.2000q", answers, want, u.rawOutput())
		} else if len(match) > 1 {
			file, err := base64.StdEncoding.DecodeString(regexp.MustCompile(`\x1b\\\x1b_Gq=2,m=.;`).ReplaceAllString(match[1], ""))
			must(t, err)
			if picture, _, err := image.Decode(bytes.NewReader(file)); err != nil || picture.Bounds().Dx() != 160 {
				t.Errorf("after %q: the picture gives %v", answers, err)
			}
		}
	}
}

func TestSixels(t *testing.T) {
	picture := image.NewRGBA(image.Rect(0, 0, 8, 7)) // clear, and so white
	for x := range 5 {
		picture.Set(x, 1, color.RGBA{255, 0, 0, 255})
	}
	want := "\x1bP0;1q\"1;1;8;7#0;2;100;100;100#1;2;100;0;0" + "#0!5|~~~$#1!5A$-#0!8@$" + "\x1b\\"
	if got := sixelPicture(picture, 1, image.Pt(8, 16)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
