package chaos

import (
	"fmt"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

// request is one valid call of Octavia's API.
type request struct {
	description string
	send        func(cloud.API) error
	// removes lists the objects that it deletes, without their children.
	removes []string
}

// author invents requests.
type author struct {
	dice
	topology *topology
}

func (a author) loadBalancer() *cloud.LoadBalancer {
	t := a.topology
	lb := pick(a.dice, t.home, t.home, t.routed, t.roaming).LoadBalancer()
	lb.ID, lb.Disabled = cloud.NewID(), a.rarelyDown()
	if lb.SubnetID == t.home.ID && a.percent(40) {
		lb.AdditionalVIPs = []cloud.AdditionalVIP{{NetworkID: t.home6.NetworkID, SubnetID: t.home6.ID}}
	}
	for port := range a.IntN(3) {
		pool := lb.Serve(a.protocol(), 1+port, a.members(lb)...)
		if pool.Algorithm = a.algorithm(); pool.Protocol != "SCTP" && a.percent(40) {
			pool.Monitor = &cloud.Monitor{}
		}
	}
	return lb
}

func (a author) rarelyDown() cloud.AdminDown { return cloud.AdminDown(a.percent(10)) }

func (a author) protocol() string { return pick(a.dice, "TCP", "TCP", "UDP", "UDP", "SCTP") }

func (a author) algorithm() string {
	if a.percent(30) {
		return "ROUND_ROBIN"
	}
	return pick(a.dice, "SOURCE_IP_PORT", "SOURCE_IP")
}

func (a author) allowedCIDRs() []string {
	return pick(a.dice, nil, []string{"10.1.0.0/16"}, []string{"10.2.0.0/24", "192.0.2.64/26"})
}

// members returns a few with different addresses.
func (a author) members(lb *cloud.LoadBalancer) (members []*cloud.Member) {
	for range a.IntN(4) {
		if member := a.member(lb, members); member != nil {
			members = append(members, member)
		}
	}
	return members
}

// member returns nil if its choice is among the others, or of a family that has no VIP.
func (a author) member(lb *cloud.LoadBalancer, others []*cloud.Member) *cloud.Member {
	member := a.topology.server(a.dice).Member(backendPort)
	member.Disabled, member.Weight, member.Backup = a.rarelyDown(), new(a.IntN(5)), a.percent(25)
	if a.percent(5) {
		member.Address, member.SubnetID = "10.2.255.1", cloud.Ref(a.topology.routed.ID) // no port has it
	} else if string(member.SubnetID) == lb.SubnetID && a.percent(30) {
		member.SubnetID = ""
	}
	taken := slices.ContainsFunc(others, func(other *cloud.Member) bool { return other.Address == member.Address })
	if taken || strings.Contains(member.Address, ":") && len(lb.AdditionalVIPs) == 0 {
		return nil
	}
	return member
}

// next invents a request that fits what the load balancer holds.
func (a author) next(lb *cloud.LoadBalancer) request {
	nodes := slices.Collect(lb.Nodes)
	for {
		node := pick(a.dice, nodes...)
		var r request
		switch roll := a.IntN(10); {
		case roll < 4:
			r = a.update(lb, node)
		case roll < 5 && node.ID != lb.ID:
			r = remove(node.Object)
		case node.ID == lb.ID:
			r = a.underLoadBalancer(lb)
		case node.Pool != nil:
			r = a.underPool(lb, node.Pool)
		}
		if r.send != nil {
			return r
		}
	}
}

func remove(object messages.Object) request {
	return request{fmt.Sprint("delete ", object), func(api cloud.API) error { return api.Delete(object.ID) }, []string{object.ID}}
}

func (a author) update(lb *cloud.LoadBalancer, node cloud.Node) request {
	options := []cloud.Fields{{"admin_state_up": a.percent(60)}}
	switch object := node.Value.(type) {
	case *cloud.Listener:
		options = append(options,
			cloud.Fields{"default_pool_id": a.poolFor(lb, object.Protocol)}, cloud.Fields{"allowed_cidrs": a.allowedCIDRs()})
	case *cloud.Pool:
		persistence := pick(a.dice, nil, &cloud.Persistence{Type: "SOURCE_IP"})
		options = append(options, cloud.Fields{"lb_algorithm": a.algorithm()}, cloud.Fields{"session_persistence": persistence})
	case *cloud.Member:
		options = append(options, cloud.Fields{"weight": a.IntN(5), "backup": a.percent(25)})
	case *cloud.Monitor:
		options = append(options, cloud.Fields{"delay": 5 + a.IntN(5)})
	}
	changes := pick(a.dice, options...)
	return request{description: fmt.Sprint("update ", node.Object, changes), send: func(api cloud.API) error {
		return api.Update(node.ID, changes)
	}}
}

// poolFor picks one of a protocol's pools, or none.
func (a author) poolFor(lb *cloud.LoadBalancer, protocol string) cloud.Ref {
	options := []cloud.Ref{""}
	for _, pool := range lb.Pools {
		if pool.Protocol == protocol {
			options = append(options, cloud.Ref(pool.ID))
		}
	}
	return pick(a.dice, options...)
}

func (a author) underLoadBalancer(lb *cloud.LoadBalancer) request {
	protocol, id := a.protocol(), cloud.NewID()
	switch {
	case a.percent(15):
		return request{description: "failover", send: func(api cloud.API) error { return api.Failover(lb.ID) }}
	case a.percent(50):
		listener := &cloud.Listener{
			ID: id, Protocol: protocol, Port: 80 + a.IntN(10), Disabled: a.rarelyDown(),
			PoolID: a.poolFor(lb, protocol), AllowedCIDRs: a.allowedCIDRs(),
		}
		if slices.ContainsFunc(lb.Listeners, func(other *cloud.Listener) bool { return other.Port == listener.Port }) {
			return request{}
		}
		return request{description: "create listener " + id, send: func(api cloud.API) error { return api.CreateListener(lb.ID, listener) }}
	}
	pool := &cloud.Pool{ID: id, Protocol: protocol, Algorithm: a.algorithm(), Disabled: a.rarelyDown()}
	if i := slices.IndexFunc(lb.Listeners, func(l *cloud.Listener) bool { return l.Pool == nil }); i >= 0 {
		pool.ListenerID, pool.Protocol = lb.Listeners[i].ID, lb.Listeners[i].Protocol
	}
	return request{description: "create pool " + id, send: func(api cloud.API) error { return api.CreatePool(lb.ID, pool) }}
}

func (a author) underPool(lb *cloud.LoadBalancer, pool *cloud.Pool) request {
	id := cloud.NewID()
	switch {
	case pool.Monitor == nil && pool.Protocol != "SCTP" && a.percent(30):
		monitor := &cloud.Monitor{ID: id, Disabled: a.rarelyDown()}
		return request{description: "create monitor " + id, send: func(api cloud.API) error { return api.CreateMonitor(pool.ID, monitor) }}
	case a.percent(35):
		return a.batch(lb, pool)
	}
	member := a.member(lb, pool.Members)
	if member == nil {
		return request{}
	}
	member.ID = id
	return request{description: "create member " + id, send: func(api cloud.API) error { return api.CreateMember(pool.ID, member) }}
}

func (a author) batch(lb *cloud.LoadBalancer, pool *cloud.Pool) request {
	members := a.members(lb)
	r := request{send: func(api cloud.API) error { return api.ReplaceMembers(pool.ID, members...) }}
	for _, stored := range pool.Members {
		if !slices.ContainsFunc(members, func(m *cloud.Member) bool { return m.Address == stored.Address }) {
			r.removes = append(r.removes, stored.ID)
		}
	}
	r.description = fmt.Sprintf("replace the members of %s with %d, removing %v", pool.ID, len(members), r.removes)
	return r
}
