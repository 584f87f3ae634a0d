//go:build cuda

package cuda

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/dev/gputest"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// Each fault ruins a device, and the double has two.
func TestTheDoubleKeepsTheRulesOfTensorCores(t *testing.T) {
	gputest.NeedDouble(t)
	attend := func(device, threads int, misplaced Ptr) (failure string) {
		defer func() { failure = fmt.Sprint(recover()) }()
		s := StreamOf((*pool.Device)(gputest.GPU(t, device)))
		var memory Ptr
		s.reserve(&memory, 1024)
		args := attentionArgs{rank: 1, group: divisorOf(1), down: divisorOf(1), queries: 1, keys: 1, end: 1, ahead: 1, width: 8, outputs: 8, stats: memory + 512}
		args.of[ofQuery].data, args.of[ofKey].data, args.of[ofValue].data, args.of[ofOut].data = memory, memory+misplaced, memory, memory+256
		launchBlocks(s, &kernel{"attention_bf16_sm80", "attend64_bf16"}, 1, threads, &args)
		s.Download(make([]byte, 1), memory)
		return ""
	}
	for _, c := range []struct {
		major           string
		device, threads int
		misplaced       Ptr
		want            string
	}{
		{"7", 0, halvesThreads, 0, "INVALID_PTX"},
		{"8", 0, halvesThreads, 0, "<nil>"},
		{"8", 0, halvesThreads - 1, 0, "ILLEGAL_INSTRUCTION"},
		{"8", 1, halvesThreads, 8, "MISALIGNED_ADDRESS"},
	} {
		t.Setenv("GOX_DOUBLE_MAJOR", c.major)
		if got := attend(c.device, c.threads, c.misplaced); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
