package cloud

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
)

// Driver is a provider, as Octavia's API calls it. It decodes what it returns into result, unless
// that is nil.
type Driver func(method string, result any, args ...any) error

// API is octavia-api. Each method locks rows, calls the driver inside the transaction, and commits;
// it does not wait for the provider. Methods that create an object complete its description in place.
type API struct {
	Driver Driver
	// BeforeCommit, if set, runs once the driver has accepted. It can delay the commit, or with an
	// error roll the request back. The driver is never told.
	BeforeCommit func() error

	cloud *Cloud
}

// Unattended returns an API whose provider accepts every request and is then lost with its host.
func (c *Cloud) Unattended() API {
	return API{cloud: c, Driver: func(method string, result any, args ...any) error {
		if method != "create_vip_port" {
			return nil
		}
		id, vip := args[0].(string), args[2].(mainVIP)
		port, given := c.Neutron.Port(vip.PortID)
		if !given {
			port = c.Neutron.AddPort(c.Neutron.Subnet(vip.SubnetID).Port("ovn-lb-vip-"+id, "", ""))
		}
		vip.Address, vip.PortID = port.Address(), port.ID
		return convert([]any{vip, nil}, result)
	}}
}

var nouns = map[messages.Kind]struct{ method, idField string }{
	messages.KindLoadBalancer: {"loadbalancer", "loadbalancer_id"},
	messages.KindListener:     {"listener", "listener_id"},
	messages.KindPool:         {"pool", "pool_id"},
	messages.KindMember:       {"member", "member_id"},
	messages.KindMonitor:      {"health_monitor", "healthmonitor_id"},
	messages.KindPolicy:       {"l7policy", "l7policy_id"},
	messages.KindRule:         {"l7rule", "l7rule_id"},
}

type mainVIP struct {
	Address   string `json:"vip_address,omitzero"`
	NetworkID string `json:"vip_network_id"`
	SubnetID  string `json:"vip_subnet_id"`
	PortID    string `json:"vip_port_id,omitzero"`
}

// LoadBalancer describes one with its VIP on this subnet.
func (s Subnet) LoadBalancer() *LoadBalancer {
	return &LoadBalancer{NetworkID: s.NetworkID, SubnetID: s.ID}
}

// Serve adds a listener and its pool to a description, and returns the pool.
func (lb *LoadBalancer) Serve(protocol string, port int, members ...*Member) *Pool {
	pool := &Pool{Protocol: protocol, Members: members}
	lb.Pools = append(lb.Pools, pool)
	lb.Listeners = append(lb.Listeners, &Listener{Protocol: protocol, Port: port, Pool: pool})
	return pool
}

// CreateLoadBalancer creates a load balancer with all that its description holds.
func (a API) CreateLoadBalancer(lb *LoadBalancer) error {
	lb.complete()
	vip := mainVIP{lb.Address, lb.NetworkID, lb.SubnetID, lb.PortID}
	var made [2]any
	if err := a.Driver("create_vip_port", &made, lb.ID, lb.ProjectID, vip, lb.AdditionalVIPs); err != nil {
		return err
	}
	if err := errors.Join(convert(made[0], &vip), convert(made[1], &lb.AdditionalVIPs)); err != nil {
		return err
	}
	lb.Address, lb.PortID = vip.Address, vip.PortID
	return a.cloud.Octavia.run(transaction{
		objectID: lb.ID,
		write: func(stored *LoadBalancer) error {
			*stored = *lb.clone()
			return nil
		},
		call: func(_, draft *LoadBalancer) error {
			for _, pool := range draft.Pools {
				pool.ListenerID = "" // Octavia renders pools before it has made any listener
			}
			return a.call("loadbalancer_create", draft)
		},
	})
}

func (a API) CreateListener(loadBalancerID string, listener *Listener) error {
	listener.complete(loadBalancerID)
	return a.create(loadBalancerID, &listener.ID, func(lb *LoadBalancer, _ *Pool) {
		lb.Listeners = append(lb.Listeners, new(*listener))
	})
}

func (a API) CreatePool(loadBalancerID string, pool *Pool) error {
	pool.complete(loadBalancerID)
	return a.create(loadBalancerID, &pool.ID, func(lb *LoadBalancer, _ *Pool) {
		lb.Pools = append(lb.Pools, pool.clone())
		for _, listener := range lb.Listeners {
			if listener.ID == pool.ListenerID {
				listener.PoolID, listener.Provisioning = Ref(pool.ID), messages.PendingUpdate
			}
		}
	})
}

func (a API) CreateMember(poolID string, member *Member) error {
	return a.create(poolID, &member.ID, func(_ *LoadBalancer, pool *Pool) {
		member.complete(pool)
		pool.Members = append(pool.Members, new(*member))
	})
}

func (a API) CreateMonitor(poolID string, monitor *Monitor) error {
	return a.create(poolID, &monitor.ID, func(_ *LoadBalancer, pool *Pool) {
		monitor.complete(pool)
		pool.Monitor = new(*monitor)
	})
}

// create reads the new object's id only after add has run.
func (a API) create(parentID string, id *string, add func(*LoadBalancer, *Pool)) error {
	return a.cloud.Octavia.run(transaction{
		objectID: parentID,
		write: on(parentID, func(lb *LoadBalancer, parent Node) error {
			if err := lockForChildren(lb, parent.Pool); err != nil {
				return err
			}
			add(lb, parent.Pool)
			return nil
		}),
		call: func(_, draft *LoadBalancer) error {
			created, _ := draft.Find(*id)
			return a.call(nouns[created.Kind].method+"_create", created.Value)
		},
	})
}

// Update changes some fields of any object. They are named as in octavia-lib.
func (a API) Update(id string, changes Fields) error {
	late := map[string]bool{}
	return a.cloud.Octavia.run(transaction{
		objectID: id,
		late:     late,
		write: on(id, func(lb *LoadBalancer, node Node) error {
			if err := lockParents(lb, node); err != nil {
				return err
			}
			late[id], node.Provisioning = node.Pool != nil || a.flushesLate(node), messages.PendingUpdate
			return patch(node.Value, changes)
		}),
		call: func(before, _ *LoadBalancer) error {
			old, _ := before.Find(id)
			noun := nouns[old.Kind]
			return a.call(noun.method+"_update", a.existing(old.Value), maps.Clone(changes).with(noun.idField, id))
		},
	})
}

// Delete deletes any object. For a load balancer it cascades.
func (a API) Delete(id string) error {
	late := map[string]bool{}
	return a.cloud.Octavia.run(transaction{
		objectID: id,
		late:     late,
		write: on(id, func(lb *LoadBalancer, node Node) error {
			if id != lb.ID || lb.Provisioning != messages.Failed {
				if err := lockParents(lb, node); err != nil {
					return err
				}
			}
			late[id], node.Provisioning = a.flushesLate(node), messages.PendingDelete
			return nil
		}),
		call: func(_, draft *LoadBalancer) error {
			if node, _ := draft.Find(id); id != draft.ID {
				return a.call(nouns[node.Kind].method+"_delete", a.existing(node.Value))
			}
			return a.call("loadbalancer_delete", a.existing(draft), true)
		},
	})
}

// flushesLate is true of a listener in Octavia 19, which writes its row only at the commit.
func (a API) flushesLate(node Node) bool {
	return !a.cloud.Octavia.old && node.Kind == messages.KindListener
}

// existing is an object as an update or a deletion passes it. Octavia 19 leaves out related tables.
func (a API) existing(object any) any {
	var fields Fields
	if a.cloud.Octavia.old || convert(object, &fields) != nil {
		return object
	}
	for _, related := range []string{"additional_vips", "allowed_cidrs", "default_pool", "session_persistence"} {
		delete(fields, related)
	}
	return fields
}

// Failover is accepted in ERROR too.
func (a API) Failover(id string) error {
	return a.cloud.Octavia.run(transaction{
		objectID: id,
		write: on(id, func(lb *LoadBalancer, node Node) error {
			if lb.Provisioning == messages.Failed {
				lb.Provisioning = messages.Active
			}
			return lockParents(lb, node)
		}),
		call: func(_, _ *LoadBalancer) error { return a.call("loadbalancer_failover", id) },
	})
}

// ReplaceMembers is the batch update. A member with the address and port of a stored one takes its id.
func (a API) ReplaceMembers(poolID string, members ...*Member) error {
	late := map[string]bool{}
	return a.cloud.Octavia.run(transaction{
		objectID: poolID,
		late:     late,
		write: on(poolID, func(lb *LoadBalancer, node Node) error {
			if err := lockForChildren(lb, node.Pool); err != nil {
				return err
			}
			replaceMembers(node.Pool, members, late)
			return nil
		}),
		call: func(_, _ *LoadBalancer) error { return a.call("member_batch_update", poolID, members) },
	})
}

func replaceMembers(pool *Pool, members []*Member, late map[string]bool) {
	type endpoint struct {
		address string
		port    int
	}
	known := map[endpoint]*Member{}
	for _, stored := range pool.Members {
		known[endpoint{stored.Address, stored.Port}] = stored
		stored.Provisioning = messages.PendingDelete
	}
	for _, member := range members {
		member.complete(pool)
		stored := known[endpoint{member.Address, member.Port}]
		if stored == nil {
			pool.Members = append(pool.Members, new(*member))
			continue
		}
		member.ID, late[stored.ID] = stored.ID, true
		stored.Disabled, stored.Weight, stored.Backup = member.Disabled, member.Weight, member.Backup
		stored.Provisioning = messages.PendingUpdate
	}
}

func (a API) call(method string, args ...any) error {
	err := a.Driver(method, nil, args...)
	if err == nil && a.BeforeCommit != nil {
		err = a.BeforeCommit()
	}
	return err
}

// on gives a transaction's writes the object that they are about.
func on(id string, write func(*LoadBalancer, Node) error) func(*LoadBalancer) error {
	return func(lb *LoadBalancer) error {
		node, found := lb.Find(id)
		if !found || lb.Provisioning == messages.Deleted {
			return fmt.Errorf("%s: %w", id, ErrNoSuchObject)
		}
		return write(lb, node)
	}
}

// lockParents makes everything above an object pending, which only the provider can undo.
func lockParents(lb *LoadBalancer, node Node) error {
	if node.Kind != messages.KindPool {
		lb.lockL7Parents(node)
		return lockForChildren(lb, node.Pool)
	}
	lockListeners(lb, node.Pool)
	return lockForChildren(lb, nil)
}

// lockForChildren makes a load balancer pending and, unless it is nil, a pool with its listeners.
func lockForChildren(lb *LoadBalancer, pool *Pool) error {
	if lb.Provisioning != messages.Active || pool != nil && pool.Provisioning != messages.Active {
		return ErrImmutable
	}
	if lb.Provisioning = messages.PendingUpdate; pool != nil {
		pool.Provisioning = messages.PendingUpdate
		lockListeners(lb, pool)
	}
	return nil
}

func lockListeners(lb *LoadBalancer, pool *Pool) {
	for _, listener := range lb.Listeners {
		if string(listener.PoolID) == pool.ID {
			listener.Provisioning = messages.PendingUpdate
		}
	}
}

// patch sets some fields of an object, without writing through what it shares with its copies.
func patch(object any, changes Fields) error {
	switch object := object.(type) {
	case *Listener:
		object.AllowedCIDRs = slices.Clone(object.AllowedCIDRs)
		if object.Certificate != nil {
			object.Certificate = new(*object.Certificate)
		}
	case *Pool:
		if _, replaced := changes["session_persistence"]; replaced {
			object.Persistence = nil
		}
	case *Member:
		object.Weight = new(*object.Weight)
	}
	return convert(changes, object)
}

// convert copies between two types by way of JSON.
func convert(from, to any) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, to)
}
