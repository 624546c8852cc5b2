package ovn

import (
	"maps"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/proxies"
)

// SetDeployments replaces what is known about the proxies of some load balancers, and wakes those.
// The zero deployment is forgotten.
func (d *Databases) SetDeployments(deployments map[string]observed.Deployment) {
	notice := Notice{AgentResults: true}
	d.mu.Lock()
	if d.deployments == nil {
		d.deployments = map[string]observed.Deployment{}
	}
	for id, deployment := range deployments {
		d.deployments[id] = deployment
		if deployment.Hosts+len(deployment.Proxies) == 0 {
			delete(d.deployments, id)
		}
		notice.Wakes = append(notice.Wakes, messages.Wake{LoadBalancerID: id, Cause: messages.CauseHealth})
	}
	d.revision++
	d.mu.Unlock()
	d.notify(notice)
}

func (v View) Deployment(loadBalancerID string) observed.Deployment {
	return v.deployments[loadBalancerID]
}

// Deployed lists the load balancers that have a deployment.
func (v View) Deployed() []string { return slices.Collect(maps.Keys(v.deployments)) }

// ProxyPorts is like ProberPorts.
func (v View) ProxyPorts() []AgentPort {
	return v.agentPorts(messages.ProxyOwner, func(name string) (AgentPort, bool) {
		site, ok := messages.ProxySiteOf(name)
		return AgentPort{Host: site.Host, Proxy: site}, ok
	})
}

// ProxyDemand has an entry for each load balancer that needs proxies, or has one of these ports.
func (v View) ProxyDemand(ports []AgentPort) map[string]proxies.ProxyDemand {
	demand := map[string]proxies.ProxyDemand{}
	for id, b := range v.north.withAgents {
		if b.stored.Intent.ProxyDigest != "" {
			demand[id] = proxies.DemandOf(b.stored, v)
		}
	}
	for _, port := range ports {
		id := port.Proxy.LoadBalancerID
		if _, has := demand[id]; !has {
			demand[id] = proxies.DemandOf(v.Stored(id), v)
		}
	}
	return demand
}

const drainedPrefix = "ovnlb:drained:"

// DrainedHosts lists, in order, those that the operator wants free of proxies.
func (v View) DrainedHosts() (hosts []string) {
	for note := range v.Notes() {
		if host, ok := strings.CutPrefix(note, drainedPrefix); ok {
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	return hosts
}

// SetDrained tells every daemon whether a host is drained.
func (d *Databases) SetDrained(host string, drained bool) error {
	if drained {
		return d.ChangeNotes(nil, map[string]string{drainedPrefix + host: "true"})
	}
	return d.ChangeNotes([]string{drainedPrefix + host}, nil)
}
