package scenarios

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

func TestNewProxiesAreToldWhatIsServedInPlaceOfARefusedPolicy(t *testing.T) {
	s := withProxies(t, verifying)
	lb, rule := s.overHTTP(), &cloud.Rule{ID: cloud.NewID(), Value: "/admin"}
	lb.Listeners[0].Policies = []*cloud.Policy{{Rules: []*cloud.Rule{rule}}}
	s.create(lb)
	first := s.a.Proxies()[0]
	earlier := first.Listeners[0].Policies
	// Only one proxy knows the earlier form, and no other ever reports it.
	s.shapeBoth(func(spec messages.Proxy, state *messages.ProxyState) {
		if len(spec.Listeners) > 0 && spec.Listeners[0].Policies[0].Rules[0].Value == "bad" {
			state.Rejected = []messages.Rejection{{Object: messages.Object{Kind: messages.KindRule, ID: rule.ID}, Reason: "no"}}
			if spec.ID == first.ID {
				state.Rejected[0].StandIn = &earlier[0]
			}
		}
	})
	awaitTold := func(standIns []messages.Policy) {
		t.Helper()
		s.eventually(func(t *assert.CollectT) {
			specs := append(s.a.Proxies(), s.b.Proxies()...)
			assert.Len(t, specs, 2)
			for _, spec := range specs {
				assert.Equal(t, standIns, spec.StandIns)
			}
		})
	}

	s.finish(lb, s.Update(rule.ID, cloud.Fields{"value": "bad"}))
	awaitTold(earlier)

	s.finish(lb, s.Failover(lb.ID))
	awaitTold(earlier)
	assert.NotEqual(t, first.ID, s.a.Proxies()[0].ID)
	assert.Equal(t, messages.Failed, s.provisioning(rule.ID))

	s.sync(nil)
	s.finish(lb, s.Update(lb.Listeners[0].ID, cloud.Fields{"admin_state_up": false}))
	s.finish(lb, s.Update(lb.Listeners[0].ID, cloud.Fields{"admin_state_up": true}))
	s.a.Reboot()
	s.b.Reboot()
	awaitTold(earlier)

	s.finish(lb, s.Update(rule.ID, cloud.Fields{"value": "/mended"}))
	awaitTold(nil)
}
