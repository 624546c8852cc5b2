package lb_test

import (
	"fmt"
	"testing"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/intent"
	. "ovnlb/ovn/lb/internal/lbtest"
)

// BenchmarkMemberUpdate takes one request through decoding, applying, rendering and diffing.
func BenchmarkMemberUpdate(b *testing.B) {
	for _, size := range []int{10, 100} {
		b.Run(fmt.Sprint(size, "-members"), func(b *testing.B) {
			members := make([]messages.Member, size)
			for i := range members {
				members[i] = Member(fmt.Sprintf("%08x-5b0e-4c1d-9f3a-7e2d6c4b8a10", uint32(i)*2654435761), "a", 101+i)
			}
			r := Create(Web(members...))
			changed := members[0]
			changed.Disabled = true
			request := MemberRequest(messages.Update, "p", changed)
			b.ReportAllocs()
			for b.Loop() {
				decoded := r.Stored()
				goal := lb.Render(r.State, decoded, intent.Apply(decoded.Intent, request), r.World())
				if lb.Diff(r.State, goal).Empty() {
					b.Fatal("the update changed nothing")
				}
			}
		})
	}
}
