package cloud

import (
	"cmp"
	"maps"
	"slices"

	"ovnlb/host/orders"
	"ovnlb/messages"
)

// modelProxy serves whatever it is asked to, as soon as it has the secrets.
type modelProxy struct {
	spec    messages.Proxy
	secrets messages.Secrets
	// served has the listeners that it has had all secrets for, whose previous form it can go on serving.
	served []string
	// traffic is by listener id.
	traffic map[string]messages.Traffic
}

// Proxies returns the specifications that the agent runs, with all the secrets that it has been sent.
func (a *HostAgent) Proxies() (specs []messages.Proxy) {
	a.change(func() {
		for _, id := range slices.Sorted(maps.Keys(a.proxies)) {
			spec := a.proxies[id].spec
			spec.Secrets = maps.Clone(a.proxies[id].secrets)
			specs = append(specs, spec)
		}
	})
	return specs
}

// Shape lets a test change each state before it is reported. Nil ends that.
func (a *HostAgent) Shape(shape func(messages.Proxy, *messages.ProxyState)) {
	a.change(func() { a.shape = shape })
	a.Reconsider()
}

// Carry adds connections to a listener on each proxy that has it, and returns how many it added in all.
func (a *HostAgent) Carry(listenerID string, connections uint64) (added uint64) {
	a.change(func() {
		for id, p := range a.proxies {
			if !p.spec.Retiring && slices.ContainsFunc(p.spec.Listeners, func(l messages.Listener) bool { return l.ID == listenerID }) {
				traffic := p.traffic[listenerID]
				traffic.ProxyID, traffic.ListenerID, traffic.Epoch = id, listenerID, cmp.Or(traffic.Epoch, NewID())
				traffic.Total.Connections += connections
				p.traffic[listenerID], added = traffic, added+connections
				a.reports.SetTraffic(traffic)
			}
		}
	})
	return added
}

// Measure sets what each of the agent's proxies says that it has recently sent to the members.
func (a *HostAgent) Measure(members map[string]messages.Activity) {
	a.change(func() { a.activity = members })
}

// Questions counts the times that a daemon has asked for that.
func (a *HostAgent) Questions() (count int) {
	a.change(func() { count = a.questions })
	return count
}

func (a *HostAgent) answer(proxyID string) {
	a.questions++
	a.reports.Answer(messages.ProxyActivity{ProxyID: proxyID, Unknown: a.proxies[proxyID] == nil, Members: a.activity})
}

// Reboot is Restart, on a host that has lost the term, and its proxies with their secrets and counters.
func (a *HostAgent) Reboot() {
	a.Kill()
	a.change(func() { a.proxies, a.book = map[string]*modelProxy{}, orders.NewBook(0, a.reports) })
	a.Restart()
}

func (a *HostAgent) pickUpProxies() {
	for id, p := range a.proxies {
		holding := messages.Holding{Work: messages.WorkID{Kind: messages.WorkProxy, ID: id}}
		for _, port := range p.spec.Ports {
			holding.PortIDs = append(holding.PortIDs, port.ID)
		}
		a.reports.SetHolding(holding)
		a.reportProxy(id)
	}
}

func (a *HostAgent) runProxy(id string) {
	spec := a.book.Proxies[id]
	if spec == nil {
		delete(a.proxies, id)
		a.reports.SetProxy(messages.ProxyState{ID: id, Removed: true})
		return
	}
	if a.proxies[id] == nil {
		a.proxies[id] = &modelProxy{secrets: messages.Secrets{}, traffic: map[string]messages.Traffic{}}
	}
	a.proxies[id].spec = *spec
	a.reportProxy(id)
}

func (a *HostAgent) takeSecrets(sent messages.ProxySecrets) {
	if p := a.proxies[sent.ProxyID]; p != nil {
		maps.Copy(p.secrets, sent.Secrets)
		a.reportProxy(sent.ProxyID)
	}
}

func (a *HostAgent) takeReceipts(receipts []messages.Receipt) {
	for _, receipt := range receipts {
		if p := a.proxies[receipt.ProxyID]; p != nil && p.traffic[receipt.ListenerID].Epoch == receipt.Epoch {
			traffic := p.traffic[receipt.ListenerID]
			traffic.Counted = receipt.Total
			p.traffic[receipt.ListenerID] = traffic
			a.reports.SetTraffic(traffic)
		}
	}
}

func (a *HostAgent) reportProxy(id string) {
	p := a.proxies[id]
	state, checked := p.state(), map[string]string{}
	if a.shape != nil {
		a.shape(p.spec, &state)
	}
	for _, pool := range p.spec.Pools {
		for _, member := range pool.Members {
			if pool.Monitored() {
				checked[member.ID] = ""
			}
		}
	}
	a.reportMembers(id, checked)
	a.reports.SetProxy(state)
	for _, traffic := range p.traffic {
		a.reports.SetTraffic(traffic)
	}
}

func (p *modelProxy) state() messages.ProxyState {
	state := messages.ProxyState{
		ID: p.spec.ID, Up: !p.spec.Retiring, Finished: p.spec.Retiring, Settled: true, Revision: p.spec.Revision,
		Peers: map[string]bool{},
	}
	for _, id := range slices.Sorted(maps.Keys(p.secrets)) {
		state.Certificates = append(state.Certificates, p.secrets[id].Describe())
	}
	for _, peer := range p.spec.Peers {
		state.Peers[peer.ID] = true
	}
	for _, listener := range p.spec.Listeners {
		lacking := slices.DeleteFunc(listener.Settings.SecretIDs(), func(id messages.SecretID) bool { return p.secrets[id] != "" })
		if len(lacking) == 0 || slices.Contains(p.served, listener.ID) {
			state.Listeners = append(state.Listeners, listener.ID)
		}
		if len(lacking) == 0 {
			continue
		}
		object := messages.Object{Kind: messages.KindListener, ID: listener.ID}
		state.Wanted = append(state.Wanted, lacking...)
		state.Rejected = append(state.Rejected, messages.Rejection{Object: object, AwaitsSecret: true})
	}
	p.served = state.Listeners
	return state
}
