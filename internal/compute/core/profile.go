package core

import (
	"fmt"
	"strings"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/compute/profile"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// Launch is r.Launch, for an op that counts in ctx's profile, if it has one.
func Launch(ctx *callctx.Context, device *pool.Device, r *op.Run, o op.Op) {
	if p := profile.Of(ctx); p != nil {
		p.Time(ctx, profiled(p, device, o, r.In, r.Out), func() { r.Launch(o) })
	} else {
		r.Launch(o)
	}
}

// transfer copies between devices. A profile has the time from the GPU, if one is a GPU.
func (c *call) transfer() {
	run := func() { copyContents(c.ctx, &c.out[0].contents, &c.in[0].contents) }
	p := profile.Of(c.ctx)
	if p == nil {
		run()
		return
	}
	device := c.device
	if device.Kind() == pool.KindCPU {
		device = c.out[0].buffer.Device()
	}
	p.Time(c.ctx, profiled(p, device, c.op, []array.View{c.in[0].View}, nil), run)
}

func profiled(p *profile.Profile, device *pool.Device, o op.Op, in, out []array.View) profile.Op {
	specs := func(views []array.View) []array.Spec {
		return lists.Map(views, func(v array.View) array.Spec { return v.Spec })
	}
	described := profile.Op{Name: o.Name(), Device: device, Flops: op.Flops(o, specs(in), specs(out))}
	described.Moved = lists.Sum(in, distinctBytes) + lists.Sum(out, distinctBytes)
	if p.Traced() {
		described.Shapes = strings.Join(lists.Map(in, func(v array.View) string { return fmt.Sprint(v.DType, v.Shape) }), ", ")
	}
	return described
}

// distinctBytes counts once what a view repeats.
func distinctBytes(v array.View) int64 {
	bytes := v.Bytes()
	for axis, stride := range v.Strides {
		if stride == 0 {
			bytes /= int64(max(v.Shape[axis], 1))
		}
	}
	return bytes
}
