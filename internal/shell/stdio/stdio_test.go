package stdio

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"
)

// capture runs f with output captured, and returns what f drained, as "stream:text".
func capture(t *testing.T, f func(o *Output, drain func(last bool))) (drained []string) {
	t.Helper()
	o, err := CaptureOutput()
	if err != nil {
		t.Fatal(err)
	}
	defer o.Close()
	f(o, func(last bool) {
		o.Drain(last, func(stream, text string) { drained = append(drained, stream+":"+text) })
	})
	return drained
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALoggerMadeEarlierIsCapturedAndTheFirstStreamComesFirst(t *testing.T) {
	logger := log.New(os.Stderr, "", 0)
	expect(t, capture(t, func(o *Output, drain func(bool)) {
		drain(false)
		logger.Print("first")
		o.Wait()
		fmt.Print("second")
		drain(false)
	}), "stderr:first\n", "stdout:second")
}

func TestASequenceIsNeverSplit(t *testing.T) {
	expect(t, capture(t, func(_ *Output, drain func(bool)) {
		for _, b := range []byte("aé€😀\xff\xe2\x82") {
			os.Stdout.Write([]byte{b})
			drain(false)
		}
		drain(true)
	}), "stdout:a", "stdout:é", "stdout:€", "stdout:😀", "stdout:\xff", "stdout:\xe2\x82")
}

func TestAWriteLargerThanThePipeArrivesWhole(t *testing.T) {
	text := strings.Repeat("€", BatchSize)
	var got strings.Builder
	for _, batch := range capture(t, func(o *Output, drain func(bool)) {
		var written atomic.Bool
		go func() {
			fmt.Print(text)
			written.Store(true)
		}()
		for !written.Load() {
			time.Sleep(time.Millisecond)
			drain(false)
		}
		drain(false)
	}) {
		batch = strings.TrimPrefix(batch, "stdout:")
		if !utf8.ValidString(batch) || len(batch) > BatchSize+utf8.UTFMax {
			t.Errorf("a batch of %d bytes is too long or splits a sequence", len(batch))
		}
		got.WriteString(batch)
	}
	if got.String() != text {
		t.Errorf("got %d bytes, want %d", got.Len(), len(text))
	}
}

func TestAClosedStreamIsReopened(t *testing.T) {
	expect(t, capture(t, func(o *Output, drain func(bool)) {
		os.Stdout.Close()
		fmt.Print("lost")
		err := o.Reopen()
		fmt.Print("reopened ", err)
		drain(true)
	}), "stdout:reopened <nil>")
}

// typist answers with each line in turn and then with end of file.
func typist(asked *atomic.Int32, lines ...string) Asker {
	return func(context.Context) (string, bool) {
		if i := int(asked.Add(1)) - 1; i < len(lines) {
			return lines[i], true
		}
		return "", false
	}
}

func begin(t *testing.T, in *Input, ask Asker) {
	t.Helper()
	t.Cleanup(in.Close)
	if err := in.Begin(ask); err != nil {
		t.Fatal(err)
	}
	_ = os.Stdin.SetReadDeadline(time.Now().Add(20 * time.Second)) // where supported, so that a fault cannot hang
}

func TestInputIsAskedForOnlyWhenAReadWaits(t *testing.T) {
	var asked atomic.Int32
	long := strings.Repeat("x", 1<<20)
	begin(t, new(Input), typist(&asked, "1 2\n", "3\n", long))
	os.Stdin.Fd() // as a check for a terminal does
	for i, wantAsked := range []int32{1, 1, 2} {
		time.Sleep(3 * slowestCheck)
		var n int
		if _, err := fmt.Scan(&n); n != i+1 || asked.Load() != wantAsked {
			t.Fatalf("read %d, %v after %d prompts; want %d after %d", n, err, asked.Load(), i+1, wantAsked)
		}
	}
	if rest, err := io.ReadAll(os.Stdin); string(rest) != long || err != nil || asked.Load() != 4 {
		t.Errorf("read %d bytes, %v after %d prompts; want %d after 4", len(rest), err, asked.Load(), len(long))
	}
}

func TestEachCellStartsAfresh(t *testing.T) {
	in, reader := new(Input), bufio.NewReader(os.Stdin)
	begin(t, in, nil)
	if _, err := reader.ReadByte(); err != io.EOF {
		t.Errorf("with input not allowed: got %v, want EOF", err)
	}

	begin(t, in, func(ctx context.Context) (string, bool) {
		in.Interrupt()
		<-ctx.Done()
		return "", false
	})
	if _, err := reader.ReadByte(); err == nil || err == io.EOF && runtime.GOOS != "windows" {
		t.Errorf("when interrupted: got %v, want an error other than EOF", err)
	}

	begin(t, in, typist(new(atomic.Int32), "left over\n"))
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		t.Error(err)
	}
	os.Stdin.Close()

	begin(t, in, typist(new(atomic.Int32), "fresh\n"))
	if line, err := reader.ReadString('\n'); line != "fresh\n" {
		t.Errorf("got %q, %v; want the new cell's line", line, err)
	}
	in.End()
	if _, err := reader.ReadByte(); err != io.EOF {
		t.Errorf("between cells: got %v, want EOF", err)
	}
}
