package inspect

import (
	"ovnlb/ovn"
	"ovnlb/ovn/lb/explain"
	"ovnlb/ovn/lb/stored"
)

// explanations says what keeps traffic from a member, or from each member of a pool or load balancer.
func (r Routes) explanations(id string) (explanations []explain.Explanation, found bool) {
	owner, found := r.ownerOf(id)
	if !found {
		return nil, false
	}
	return r.OVN.Explain(owner, id), true
}

// ownerOf finds the load balancer that holds an object.
func (r Routes) ownerOf(id string) (string, bool) {
	for stored := range r.loadBalancers {
		for object := range stored.Intent.All {
			if object.ID == id {
				return stored.Intent.ID, true
			}
		}
	}
	return "", false
}

// loadBalancers reads one at a time, because the cache takes no update while it is being read.
func (r Routes) loadBalancers(yield func(stored.Stored) bool) {
	var ids []string
	r.OVN.Read(func(view ovn.View) { ids = view.LoadBalancerIDs() })
	for _, id := range ids {
		var stored stored.Stored
		r.OVN.Read(func(view ovn.View) { stored = view.Stored(id) })
		if !yield(stored) {
			return
		}
	}
}
