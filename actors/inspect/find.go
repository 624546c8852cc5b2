package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/explain"
)

// maxCandidates bounds the list in the answer to an ambiguous text.
const maxCandidates = 20

// scope returns the smallest object to examine: the one pool or member named, or else the load balancer.
func (m match) scope() string {
	for _, pool := range m.stored.Intent.Pools {
		for object := range pool.All {
			if object.Kind != messages.KindMonitor && slices.Equal(m.objects, []string{object.ID}) {
				return object.ID
			}
		}
	}
	return m.id
}

// covers reports whether the text named this member, or something that the member serves.
func (m match) covers(e explain.Explanation) bool {
	ids := []string{m.id, e.PoolID, e.MemberID}
	for _, listener := range m.stored.Intent.Listeners {
		if listener.Uses(e.PoolID) {
			ids = append(ids, listener.ID)
		}
	}
	if pool := m.stored.Intent.Pool(e.PoolID); pool != nil && pool.Monitor != nil {
		ids = append(ids, pool.Monitor.ID)
	}
	return slices.ContainsFunc(m.objects, func(id string) bool { return slices.Contains(ids, id) })
}

// find returns the one load balancer that an id, id prefix, name or address leads to. It never
// picks among several, because names and private addresses repeat from project to project.
func (r Routes) find(ctx context.Context, text string, askOctavia bool) (match, error) {
	text = strings.TrimSpace(text)
	m, err := r.findAmong(text, overview{})
	if !askOctavia || err == nil && m.closeness == byID {
		return m, err
	}
	// Only Octavia knows load balancers without rows, and the names of ovn-octavia-provider's.
	octavia := overview{asked: true}
	if octavia.unsettled, err = r.Octavia.unsettled.Get(ctx, forPeople); err == nil {
		octavia.unsettled = union(octavia.unsettled, r.Octavia.matching(ctx, "name", text).all)
	}
	return r.findAmong(text, octavia)
}

func (r Routes) findAmong(text string, octavia overview) (match, error) {
	var inOVN []string
	r.OVN.Read(func(view ovn.View) { inOVN = view.LoadBalancerIDs() })
	ids := slices.AppendSeq(inOVN, maps.Keys(octavia.unsettled))
	slices.Sort(ids)

	var best []match
	asked := readTicket(text)
	for _, id := range slices.Compact(ids) {
		switch m := r.subject(id, octavia).match(asked, 1); {
		case m.closeness == unrelated:
		case len(best) == 0 || m.closeness < best[0].closeness:
			best = []match{m}
		case m.closeness == best[0].closeness:
			best = append(best, m)
		}
	}
	switch len(best) {
	case 0:
		return match{}, fmt.Errorf("%.80q %w", text, messages.ErrNotFound)
	case 1:
		return best[0], nil
	}
	return match{}, ambiguous(text, best)
}

func union(a, b summaries) summaries {
	both := summaries{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}

func ambiguous(text string, candidates []match) error {
	lines := []string{fmt.Sprintf("%.80q matches %d load balancers. Name one of them by its id:", text,
		len(candidates))}
	for _, m := range candidates[:min(len(candidates), maxCandidates)] {
		lines = append(lines, fmt.Sprintf("  %s  %.80q  project %s  VIP %s",
			m.id, m.Name, cmp.Or(m.ProjectID, "unknown"), cmp.Or(m.VIP, "unknown")))
	}
	if len(candidates) > maxCandidates {
		lines = append(lines, fmt.Sprintf("  and %d more", len(candidates)-maxCandidates))
	}
	return &messages.Refusal{Kind: "conflict", Message: strings.Join(lines, "\n")}
}
