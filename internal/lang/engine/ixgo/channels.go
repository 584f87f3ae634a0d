package ixgo

import (
	"reflect"

	"github.com/goplus/ixgo"

	"github.com/gox-notebook/gox/internal/lang/waits"
)

// Channel operations that an interrupt can end. Each tries first without
// blocking, which is cheap, and only then waits on the interrupt too.

func receive(a arguments) any {
	channel := reflect.ValueOf(a.at(0))
	value, ok := channel.TryRecv()
	if !value.IsValid() {
		_, value, ok = waits.Select([]reflect.SelectCase{{Dir: reflect.SelectRecv, Chan: channel}})
	}
	if a.at(1).(bool) {
		return ixgo.Tuple{value.Interface(), ok}
	}
	return value.Interface()
}

func send(a arguments) {
	channel := reflect.ValueOf(a.at(0))
	value := valueOf(a.at(1), channel.Type().Elem())
	if !channel.TrySend(value) {
		waits.Select([]reflect.SelectCase{{Dir: reflect.SelectSend, Chan: channel, Send: value}})
	}
}

// The letters in the first operand of hookSelect, one for each case.
const (
	caseReceive = 'r'
	caseSend    = 's'
)

// selectStatement is a select with no default. Its result is that of ssa.Select.
func selectStatement(a arguments) ixgo.Tuple {
	directions := a.at(0).(string)
	cases := make([]reflect.SelectCase, len(directions), len(directions)+1)
	for i := range cases {
		channel := reflect.ValueOf(a.at(1 + 2*i))
		cases[i] = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: channel}
		if directions[i] == caseSend {
			cases[i].Dir, cases[i].Send = reflect.SelectSend, valueOf(a.at(2+2*i), channel.Type().Elem())
		}
	}
	chosen, value, ok := waits.Select(cases)
	result := ixgo.Tuple{chosen, ok}
	for i, c := range cases {
		switch {
		case c.Dir == reflect.SelectSend:
		case i == chosen:
			result = append(result, value.Interface())
		default:
			result = append(result, nil) // read only by the chosen case
		}
	}
	return result
}

func closeChannel(channel any) { reflect.ValueOf(channel).Close() }
