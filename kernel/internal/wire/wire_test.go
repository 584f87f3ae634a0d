package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"testing"
)

func codec(t *testing.T, key string) *Codec {
	t.Helper()
	c, err := NewCodec("hmac-sha256", key)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func frames(text string) [][]byte { return bytes.Split([]byte(text), []byte(" ")) }

// Signed by jupyter_client's Session.sign with the key "secret".
const signed = `<IDS|MSG> da987989801f25e9398e6a2aee42649d93bf7451e56a863c9f755263d32e6ef1 {"msg_type":"kernel_info_request"} {} {} {}`

func TestASignatureIsCheckedAndAcceptedOnce(t *testing.T) {
	c := codec(t, "secret")
	for _, step := range []struct {
		text string
		want error
	}{
		{strings.Replace(signed, "info", "INFO", 1), ErrSignature},
		{`<IDS|MSG>  {"msg_type":"kernel_info_request"} {} {} {}`, ErrSignature},
		{signed, nil},
		{signed, ErrReplay},
		{"another-route " + signed + " buffer", ErrReplay},
	} {
		if _, err := c.Decode(frames(step.text)); !errors.Is(err, step.want) {
			t.Errorf("%s: got %v, want %v", step.text, err, step.want)
		}
	}
}

func TestRoundTrip(t *testing.T) {
	for _, key := range []string{"", "secret"} {
		sent, id := codec(t, key).Encode(Message{Route: frames("a b"), Type: "stream", Content: []byte(`{"x":1}`)})
		m, err := codec(t, key).Decode(sent)
		if err != nil || m.Type != "stream" || len(m.Route) != 2 || string(m.Content) != `{"x":1}` || string(m.Parent) != "{}" || ID(m.Header) != id {
			t.Errorf("key %q: got %q, %v", key, m, err)
		}
		if unsigned := len(sent[3]) == 0; unsigned != (key == "") {
			t.Errorf("key %q: the signature is %q", key, sent[3])
		}
	}
}

func TestMalformedMessages(t *testing.T) {
	for _, text := range []string{
		"hello",
		`<IDS|MSG>  {"msg_type":"x"} {} {}`,
		`<IDS|MSG>  {"msg_type":"x"} {} {} `,
		`<IDS|MSG>  {"msg_type":"x"} {} {} null`,
		`<IDS|MSG>  {"msg_type":"x"} { {} {}`,
		`<IDS|MSG>  {"msg_type":7} {} {} {}`,
		`<IDS|MSG>  {} {} {} {}`,
	} {
		if _, err := codec(t, "").Decode(frames(text)); err == nil || !strings.HasPrefix(err.Error(), "malformed") {
			t.Errorf("%s: got %v, want a malformed message", text, err)
		}
	}
}

func TestTheReplayWindowIsKeptAndBounded(t *testing.T) {
	c := codec(t, "secret")
	signature := func(i int) (s [16]byte) {
		binary.BigEndian.PutUint64(s[:], uint64(i))
		return s
	}
	for i := range 3 * ReplayWindow {
		if !c.firstSight(signature(i)) || c.firstSight(signature(max(0, i-ReplayWindow))) {
			t.Fatalf("wrong answer after %d signatures", i)
		}
	}
	if kept := len(c.recent) + len(c.older); kept != 2*ReplayWindow {
		t.Errorf("%d signatures are kept, want %d", kept, 2*ReplayWindow)
	}
}
