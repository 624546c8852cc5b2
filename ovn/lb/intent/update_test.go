package intent_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	. "ovnlb/ovn/lb/internal/lbtest"
)

func TestAnUpdateChangesExactlyTheFieldThatItNames(t *testing.T) {
	tuned := func() messages.LoadBalancer {
		lb := Monitored(Member("m", "a", 11))
		listener, pool := &lb.Listeners[0], &lb.Pools[0]
		lb.Name, lb.Disabled = "web", true
		listener.Disabled, listener.AllowedCIDRs = true, []netip.Prefix{CIDR("10.0.0.0/8")}
		pool.Disabled, pool.Algorithm, pool.Persistence, pool.Monitor.Disabled = true, messages.SourceIP, 60, true
		pool.Members[0].Disabled, pool.Members[0].Weight, pool.Members[0].Backup = true, 5, true
		return lb
	}
	type edit = func(*messages.LoadBalancer)
	for target, edits := range map[messages.Object]map[messages.Field]edit{
		{Kind: messages.KindLoadBalancer, ID: "lb"}: {
			messages.FieldName:       func(lb *messages.LoadBalancer) { lb.Name = "" },
			messages.FieldAdminState: func(lb *messages.LoadBalancer) { lb.Disabled = false },
		},
		{Kind: messages.KindListener, ID: "l"}: {
			messages.FieldAdminState:   func(lb *messages.LoadBalancer) { lb.Listeners[0].Disabled = false },
			messages.FieldDefaultPool:  func(lb *messages.LoadBalancer) { lb.Listeners[0].PoolID = "" },
			messages.FieldAllowedCIDRs: func(lb *messages.LoadBalancer) { lb.Listeners[0].AllowedCIDRs = nil },
		},
		{Kind: messages.KindPool, ID: "p"}: {
			messages.FieldAdminState:  func(lb *messages.LoadBalancer) { lb.Pools[0].Disabled = false },
			messages.FieldAlgorithm:   func(lb *messages.LoadBalancer) { lb.Pools[0].Algorithm = "" },
			messages.FieldPersistence: func(lb *messages.LoadBalancer) { lb.Pools[0].Persistence = 0 },
		},
		{Kind: messages.KindMember, ID: "m"}: {
			messages.FieldAdminState: func(lb *messages.LoadBalancer) { lb.Pools[0].Members[0].Disabled = false },
			messages.FieldWeight:     func(lb *messages.LoadBalancer) { lb.Pools[0].Members[0].Weight = 0 },
			messages.FieldBackup:     func(lb *messages.LoadBalancer) { lb.Pools[0].Members[0].Backup = false },
		},
		{Kind: messages.KindMonitor, ID: "hm"}: {
			messages.FieldAdminState: func(lb *messages.LoadBalancer) { lb.Pools[0].Monitor.Disabled = false },
			messages.FieldInterval:   func(lb *messages.LoadBalancer) { lb.Pools[0].Monitor.Interval = 0 },
			messages.FieldTimeout:    func(lb *messages.LoadBalancer) { lb.Pools[0].Monitor.Timeout = 0 },
			messages.FieldRise:       func(lb *messages.LoadBalancer) { lb.Pools[0].Monitor.Rise = 0 },
			messages.FieldFall:       func(lb *messages.LoadBalancer) { lb.Pools[0].Monitor.Fall = 0 },
		},
	} {
		for _, field := range messages.Fields {
			// Every value in the request is empty, as if Octavia had left it out.
			h := Header(messages.Update, target.Kind, target.ID, "p")
			h.Changes = []messages.Field{field}
			r := map[messages.Kind]messages.Operation{
				messages.KindLoadBalancer: messages.LoadBalancerOperation{Header: h},
				messages.KindListener:     messages.ListenerOperation{Header: h},
				messages.KindPool:         messages.PoolOperation{Header: h},
				messages.KindMember:       messages.MemberOperation{Header: h},
				messages.KindMonitor:      messages.MonitorOperation{Header: h},
			}[target.Kind]
			stored, want := intent.Intent{LoadBalancer: tuned()}, tuned()
			if edit := edits[field]; edit != nil {
				edit(&want)
			}

			assert.Equal(t, want, intent.Apply(stored, r).LoadBalancer, "%s of %s", field, target.Kind)
			assert.Equal(t, tuned(), stored.LoadBalancer, "the stored intent is shared, and must not change")
		}
	}
}
