package symbol_test

import (
	"testing"

	"github.com/gox-notebook/gox/tensor/symbol"
	"github.com/gox-notebook/gox/tensor/zoo"
)

func BenchmarkResNet101RoundTrip(b *testing.B) {
	net := zoo.ResNet101(1000)
	s := symbol.Trace(net, 1, 3, 224, 224)
	text := s.JSON()
	for name, f := range map[string]func(){
		"Trace": func() { symbol.Trace(net, 1, 3, 224, 224) },
		"JSON":  func() { s.JSON() },
		"Parse": func() { _, _ = symbol.Parse(text) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				f()
			}
		})
	}
}
