package proxies

import (
	"slices"

	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

// A proxy that has missed a change is better than none, unless the change was to who may reach what. It would
// then let through what the tenant has blocked, so it gets no connections at all, even at its own address.

// reviewProtection notes what each proxy enforces, and blocks an outdated one that enforces something else. The
// block lasts until the proxy has caught up, and not merely until its agent is heard again.
func reviewProtection(proxies []intent.Proxy, wanted intent.Intent, deployment observed.Deployment) {
	if len(proxies) == 0 {
		return
	}
	due := intent.Protection{Digest: stored.ProtectionDigest(wanted)}
	listeners, _ := wanted.ProxiedObjects()
	for _, listener := range listeners {
		due.Ports, due.Forwards = append(due.Ports, listener.Port), due.Forwards || listener.Forwarded()
	}
	slices.Sort(due.Ports)
	for i := range proxies {
		p := &proxies[i]
		if p.Revision.Digest == wanted.ProxyDigest {
			p.Protection = due
		}
		differs := p.Protection.Digest != "" && p.Protection.Digest != due.Digest
		unfiltered := slices.ContainsFunc(p.Ports, func(port observed.FrontPort) bool { return !wanted.FrontSettings().Filters(port.Mark) })
		p.Blocked = differs && (p.Blocked || p.Outdated) || unfiltered && (p.Blocked || deployment.Find(p.ID).Unfiltered)
	}
}

// BlockedProxies lists those whose listeners' ports must be closed.
func BlockedProxies(wanted intent.Intent) []intent.Proxy {
	return slices.DeleteFunc(slices.Clone(wanted.Registered), func(p intent.Proxy) bool { return !p.Blocked })
}
