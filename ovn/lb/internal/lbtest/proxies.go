package lbtest

import (
	"fmt"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
)

// OverHTTP returns a rig whose listener is served by proxies on the hosts x and y, at .13 and .14.
func OverHTTP() *Rig { return Proxying(Web(Member("m1", "a", 11), Member("m2", "b", 11))) }

func Proxying(lb messages.LoadBalancer) *Rig {
	lb.Listeners[0].Settings.Application, lb.Pools[0].Settings.Application = messages.HTTP, messages.HTTP
	lb.Pools[0].Algorithm, lb.Pools[0].Persistence = messages.SourceIP, 60
	return ServedByProxies(lb)
}

// ServedByProxies leaves it to the load balancer to say what its two proxies serve.
func ServedByProxies(lb messages.LoadBalancer) *Rig {
	operation := Creation(lb)
	operation.Provider = messages.ProviderOVNLB
	r := &Rig{Cloud: NewCloud()}
	r.Apply(operation)
	r.Deployed.Hosts = 2
	r.Place("x", 13)
	r.Place("y", 14)
	r.Wake()
	return r
}

// Place adds a proxy that serves the present intent.
func (r *Rig) Place(hostName string, n int) *observed.Placed {
	intent := r.Stored().Intent
	placed := observed.Placed{
		ProxySite: messages.ProxySite{LoadBalancerID: "lb", Host: hostName, Rebuild: intent.Rebuild},
		Ports:     []observed.FrontPort{{ID: fmt.Sprint("vm-a-", n), SubnetID: "a", Address: Address("a", n)}},
		State:     &messages.ProxyState{Up: true, Revision: messages.Revision{Digest: intent.ProxyDigest}, Listeners: []string{"l"}},
	}
	r.Deployed.Proxies = append(r.Deployed.Proxies, placed)
	return &r.Deployed.Proxies[len(r.Deployed.Proxies)-1]
}
