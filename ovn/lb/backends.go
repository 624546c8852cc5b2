package lb

import (
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/health"
)

const (
	// maxRepeats is how often the heaviest member may be listed, so weights are met to about 5%.
	maxRepeats = 20
	// maxListed shrinks the repeats in large pools: each becomes an OpenFlow bucket on every chassis.
	maxListed = 500
)

// Drained members take no new connections.
func Drained(member messages.Member) bool {
	return member.Weight == 0
}

// Candidates returns the positions of the members of one family that are meant to serve: the primary
// ones, and once all of those are down the backups too.
func Candidates(pool messages.Pool, ipv4 bool, verdicts []health.Verdict) (primaries []int) {
	var backups []int
	for i, member := range pool.Members {
		switch {
		case member.Disabled || member.Address.Is4() != ipv4 || Drained(member):
		case member.Backup:
			backups = append(backups, i)
		default:
			primaries = append(slices.Grow(primaries, len(pool.Members)-i), i)
		}
	}
	if slices.ContainsFunc(primaries, func(i int) bool { return !verdicts[i].Down }) {
		return primaries
	}
	return append(primaries, backups...)
}

// formatBackends is a value of vips. OVN gives each entry an equal share, so a weight is a repeat.
func formatBackends(members []messages.Member) string {
	text := make([]byte, 0, 24*len(members))
	counts := repeats(members)
	for i, member := range members {
		for range counts[i] {
			if len(text) > 0 {
				text = append(text, ',')
			}
			text = member.Endpoint().AppendTo(text)
		}
	}
	return string(text)
}

func repeats(members []messages.Member) []int {
	counts := slices.Repeat([]int{1}, len(members))
	if len(members) == 0 {
		return counts
	}
	for i, member := range members {
		counts[i] = max(member.Weight, 1)
	}
	reduce(counts)
	limit := max(1, min(maxRepeats, maxListed/len(members)))
	if heaviest := slices.Max(counts); heaviest > limit {
		for i, count := range counts {
			counts[i] = max(1, (count*limit+heaviest/2)/heaviest)
		}
		reduce(counts)
	}
	return counts
}

// reduce divides by the greatest common divisor.
func reduce(counts []int) {
	divisor := 0
	for _, count := range counts {
		for count != 0 {
			divisor, count = count, divisor%count
		}
	}
	for i := range counts {
		counts[i] /= divisor
	}
}
