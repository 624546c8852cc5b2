package placer

import (
	"context"
	"maps"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn"
)

// mendInterval is how often the security group of the agents' ports is compared with what they need.
const mendInterval = time.Minute

// group is the security group of one kind of port.
type group struct {
	needed, mayExist bool
	next             retry
}

// newGroups assumes that each may exist, because an earlier daemon may have stopped right after deleting its last port.
func newGroups() map[messages.Group]*group {
	return map[messages.Group]*group{
		messages.ProbersGroup: {mayExist: true}, messages.ProxiesGroup: {mayExist: true}, messages.FilteredGroup: {mayExist: true},
	}
}

// tendGroups puts right a group that an earlier release has made or an operator has changed, and
// deletes one that no port needs any longer.
func (p *placer) tendGroups(ctx context.Context) {
	p.env.OVN.Read(func(view ovn.View) {
		p.groups[messages.ProxiesGroup].needed = view.AnyProxied()
		for range view.ProxySites {
			p.groups[messages.ProxiesGroup].needed = true
			break
		}
		filtered := p.groups[messages.FilteredGroup]
		filtered.needed = slices.ContainsFunc(slices.Collect(maps.Keys(p.filtered)), view.HasProxyPorts)
		// A port that was still being deleted may have left it behind.
		open := p.groups[messages.ProxiesGroup]
		filtered.mayExist = filtered.mayExist || open.mayExist && !open.needed
	})
	for name, g := range p.groups {
		g.mayExist = g.mayExist || g.needed
		if !g.mayExist || (g.needed || g.next.err != nil) && time.Now().Before(g.next.at) {
			continue
		}
		var err error
		if g.needed {
			_, err = p.env.Neutron.EnsureGroup(ctx, name)
		} else {
			err = p.env.Neutron.DeleteGroup(ctx, name)
		}
		switch {
		case err != nil:
			g.next = g.next.after(err)
		case g.needed:
			g.next = retry{at: time.Now().Add(mendInterval)}
		default:
			*g = group{}
		}
	}
}
