package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/test/cloud"
)

func TestSpecificationPastTheLimitIsRefusedAndLeavesNothing(t *testing.T) {
	s := withProxies(t)
	lb := s.overHTTP()
	for range 300 {
		policy := &cloud.Policy{}
		for range 50 {
			policy.Rules = append(policy.Rules, &cloud.Rule{Value: "/" + strings.Repeat("a", 254)})
		}
		lb.Listeners[0].Policies = append(lb.Listeners[0].Policies, policy)
	}

	assert.ErrorContains(t, s.CreateLoadBalancer(lb), "at most 4 MiB")

	assert.Empty(t, s.rows(lb))
	s.create(s.overHTTP())
}
