package walk

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestUsesOpensCompiledClosures(t *testing.T) {
	if !CompiledClosuresOpen() {
		t.Fatal("the sample was not read: the compiler makes closures in another way")
	}
	text, number, count := strings.Repeat("a", 2), len(strings.Repeat("a", 7)), new(int)
	for want, f := range map[string]any{
		`["0" "1"] []interface {}{"aa", 7}`: func() string { return fmt.Sprint(text, number) },
		`["0"] []interface {}{7}`:           func() int { return number },
		`[""] []interface {}{0x5}`:          reflect.Kind(number - 2).String,
		`[] []interface {}(nil)`:            strings.ToUpper,
	} {
		v := reflect.New(reflect.TypeOf(f)).Elem()
		v.Set(reflect.ValueOf(f))
		names, values := Uses(FuncOf(v))
		if got := fmt.Sprintf("%q %#v", names, values); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if _, values := Uses(func() { count = nil }); len(values) != 1 || values[0] != &count {
		t.Errorf("a variable that is assigned to gave %v", values)
	}
}
