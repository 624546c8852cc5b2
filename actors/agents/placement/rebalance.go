package placement

import (
	"cmp"
	"slices"
)

// Placed is a load balancer whose proxies are all in service, with their hosts.
type Placed struct {
	ID    string
	Need  Need
	Hosts []string
}

// Move is a proxy that would be better on another host.
type Move struct{ LoadBalancerID, From, To string }

// Rebalance returns up to so many moves, one for each load balancer at most, and changes the hosts' load to match.
// Each spreads a load balancer over more zones, or leaves two hosts more even, so repeating it comes to an end.
func (all Hosts) Rebalance(balancers []Placed, limit int) (moves []Move) {
	for _, lb := range balancers {
		if len(moves) == limit {
			break
		}
		hosts := slices.DeleteFunc(slices.Clone(lb.Hosts), func(name string) bool { return all.Find(name) == nil })
		slices.SortStableFunc(hosts, func(a, b string) int {
			return cmp.Compare(all.Find(b).fill(0, lb.Need.Size), all.Find(a).fill(0, lb.Need.Size))
		})
		for i, name := range hosts {
			from, others := all.Find(name), slices.Delete(slices.Clone(hosts), i, i+1)
			to := all.best(lb.Need, Constraints{Staying: others, Taken: []string{name}})
			if to == nil || to.Doubtful {
				continue
			}
			spread := all.sharing(*from, lb.Need, others) - all.sharing(*to, lb.Need, others)
			if spread > 0 || spread == 0 && to.fill(1, lb.Need.Size) < from.fill(0, lb.Need.Size)-1e-9 {
				from.add(-1, lb.Need.Size)
				to.add(1, lb.Need.Size)
				moves = append(moves, Move{lb.ID, from.Name, to.Name})
				break
			}
		}
	}
	return moves
}
