package agents

import (
	"context"
	"slices"

	"ovnlb/actors/agents/link"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/explain"
	"ovnlb/ovn/lb/observed"
)

// Activity asks a load balancer's proxies what they have recently sent to each member, and sums the answers that come
// before the context ends. Nothing else makes an agent send those figures.
func (a *Agents) Activity(ctx context.Context, loadBalancerID string) explain.Activity {
	var placed []observed.Placed
	a.ovn.Read(func(view ovn.View) { placed = view.AgentWork(loadBalancerID).Proxies })
	answers, hosts, awaited := make(chan messages.ProxyActivity, len(placed)), map[string]string{}, 0
	for _, proxy := range placed {
		if proxy.State != nil && proxy.State.Finished {
			continue
		}
		hosts[proxy.ID()] = proxy.Host
		if ref := a.links.Find(proxy.Host); ref != nil {
			ref.Send(link.Question{ProxyID: proxy.ID(), Answer: answers})
			awaited++
		}
	}
	sum := explain.Activity{Members: map[string]messages.Activity{}}
	for ; awaited > 0 && ctx.Err() == nil; awaited-- {
		select {
		case <-ctx.Done():
		case answer := <-answers:
			if answer.Unknown {
				continue
			}
			delete(hosts, answer.ProxyID)
			sum.Answered++
			for id, own := range answer.Members {
				sum.Members[id] = sum.Members[id].Plus(own)
			}
		}
	}
	for _, host := range hosts {
		sum.Missing = append(sum.Missing, host)
	}
	slices.Sort(sum.Missing)
	return sum
}
