package chaos

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/test/cloud"
)

// proxyRound has proxied load balancers, whose users go on changing them through the faults.
type proxyRound struct {
	*fleetRound
	// far is the subnet of the members that come and go.
	far cloud.Subnet
}

func TestSurvivesFaultsOfProxies(t *testing.T) {
	r := newProxyRound(t)
	played := map[string]int{}
	for i := range *agentFaults {
		// A proxy that has lost its key serves nothing, so hosts reboot only in the last third.
		played[r.fault(3*i > 2**agentFaults)]++
		r.request()
		time.Sleep(r.dice.upTo(300 * time.Millisecond))
		for _, balancer := range r.balancers {
			served := len(r.backends(balancer)) > 0
			require.True(t, served || played["reboot"] > 0, "a load balancer has lost its last proxy after %v: %s",
				played, r.Balancers(cloud.Named(balancer.ID))[0].ExternalIDs["ovnlb:proxies"])
		}
	}
	t.Log(played)
	r.calm()
	r.eventually(func(t *assert.CollectT) {
		for _, balancer := range r.balancers {
			r.checkServed(t, r.Octavia.LoadBalancer(balancer.ID))
		}
	})
	for _, balancer := range r.balancers {
		assert.True(t, slices.IsSortedFunc(r.Octavia.Statistics(balancer.Listeners[0].ID), func(a, b messages.Statistics) int {
			return int(a.Connections) - int(b.Connections)
		}), "statistics have gone backwards")
		require.NoError(t, r.hosts[0].Delete(balancer.ID))
	}
	r.eventually(func(t *assert.CollectT) {
		assert.Empty(t, r.Neutron.Ports(func(port cloud.Port) bool { return strings.HasPrefix(port.Name, messages.PortPrefix) }))
		assert.Zero(t, r.Neutron.SecurityGroups())
		for _, agent := range r.agents {
			assert.Empty(t, agent.Proxies())
		}
	})
}

func newProxyRound(t *testing.T) *proxyRound {
	r := &proxyRound{fleetRound: newFleet(t, "proxies", cloud.Settings{
		"ovnlb.pending_grace": "4", "ovnlb.sweep_interval": "0.5",
	})}
	home := r.Neutron.AddNetwork("10.1.0.0/24")
	r.far = r.Neutron.AddNetwork("10.2.0.0/24")
	r.Neutron.AddRouter(home, r.far)
	for i := range 3 {
		balancer := home.LoadBalancer()
		balancer.Serve("HTTP", 80, r.Neutron.AddServers(home, 1)[0].Member(8080))
		listener := balancer.Listeners[0]
		balancer.Provider, listener.Protocol, listener.CertificateRef = messages.ProviderOVNLB, "TERMINATED_HTTPS", "ref"
		listener.Certificate = &cloud.Certificate{Certificate: fmt.Sprint(i)}
		r.eventually(func(t *assert.CollectT) { assert.NoError(t, r.hosts[i%2].CreateLoadBalancer(balancer)) })
		r.eventually(func(t *assert.CollectT) { assert.Len(t, r.backends(balancer), intent.DefaultProxyCount) })
		r.balancers = append(r.balancers, balancer)
	}
	return r
}

func (r *proxyRound) fault(reboots bool) string {
	agent := pick(r.dice, r.agents...)
	name := pick(r.dice, "die", "stall", "reconnect", "reconnect", "daemon",
		"reboot", "hang", "mend", "mend", "drain", "undrain", "traffic", "port", "disturb", "steady")
	switch name {
	case "die", "stall", "reconnect", "daemon", "disturb", "steady":
		r.inflict(name, agent)
	case "reboot":
		if !reboots {
			return "none"
		}
		agent.Reboot()
	case "hang":
		agent.Shape(func(_ messages.Proxy, state *messages.ProxyState) { state.Up = false })
	case "mend":
		agent.Shape(nil)
	case "drain", "undrain":
		// A daemon that has not heard of the agent since its start refuses.
		_, _ = pick(r.dice, r.hosts...).Send(http.MethodPost, "/v1/agents/"+agent.Host+"/"+name, nil)
	case "traffic":
		agent.Carry(pick(r.dice, r.balancers...).Listeners[0].ID, 10)
	case "port":
		far := func(port cloud.Port) bool {
			return port.DeviceOwner == messages.ProxyOwner && port.NetworkID == r.far.NetworkID
		}
		if ports := r.Neutron.Ports(far); len(ports) > 0 {
			r.Neutron.DeletePort(pick(r.dice, ports...).ID)
		}
	}
	return name
}

// request is refused while the last one is pending, as it would be for a user.
func (r *proxyRound) request() {
	balancer, host := r.Octavia.LoadBalancer(pick(r.dice, r.balancers...).ID), pick(r.dice, r.hosts...)
	listener, pool := balancer.Listeners[0], balancer.Pools[0]
	switch name := pick(r.dice, "member", "policy", "certificate", "failover"); {
	case name == "member" && len(pool.Members) > 1:
		_ = host.Delete(pool.Members[1].ID)
	case name == "member":
		_ = host.CreateMember(pool.ID, &cloud.Member{Address: "10.2.0.200", Port: 8080, SubnetID: cloud.Ref(r.far.ID)})
	case name == "policy" && len(listener.Policies) > 1:
		_ = host.Delete(listener.Policies[0].ID)
	case name == "policy":
		_ = host.CreatePolicy(listener.ID, &cloud.Policy{Position: 1})
	case name == "certificate":
		_ = host.Update(listener.ID, cloud.Fields{
			"default_tls_container_ref": "ref", "default_tls_container_data": cloud.Certificate{Certificate: cloud.NewID()},
		})
	default:
		_ = host.Failover(balancer.ID)
	}
}

func (r *proxyRound) calm() {
	for _, agent := range r.agents {
		agent.Shape(nil)
		agent.Restart()
		r.eventually(func(t *assert.CollectT) {
			_, err := r.hosts[0].Send(http.MethodPost, "/v1/agents/"+agent.Host+"/undrain", nil)
			assert.NoError(t, err)
		})
	}
}

// checkServed compares the agents' proxies with Octavia's database, and vips with the proxies.
func (r *proxyRound) checkServed(t *assert.CollectT, balancer *cloud.LoadBalancer) {
	assert.True(t, balancer.Settled())
	assert.Equal(t, messages.Online, balancer.Operating)
	var fronts []string
	for _, agent := range r.agents {
		for _, proxy := range agent.Proxies() {
			if proxy.LoadBalancerID != balancer.ID {
				continue
			}
			fronts = append(fronts, proxy.Ports[0].Address.Addr().String()+":80")
			served := messages.LoadBalancer{ID: balancer.ID, Listeners: proxy.Listeners, Pools: proxy.Pools}
			var asked []messages.Object
			for node := range balancer.Nodes {
				if node.Provisioning != messages.Failed || served.Has(node.Object) {
					asked = append(asked, node.Object)
				}
			}
			if assert.Equal(t, asked, served.Objects()) {
				certificate := proxy.Secrets[proxy.Listeners[0].Settings.Certificate]
				assert.Contains(t, string(certificate), balancer.Listeners[0].Certificate.Certificate)
			}
		}
	}
	assert.Len(t, fronts, intent.DefaultProxyCount)
	assert.ElementsMatch(t, fronts, r.backends(balancer))
}

func (r *proxyRound) backends(balancer *cloud.LoadBalancer) (backends []string) {
	for _, row := range r.Balancers(cloud.Named(balancer.ID)) {
		backends = strings.FieldsFunc(row.VIPs[balancer.Address+":80"], func(c rune) bool { return c == ',' })
	}
	return backends
}
