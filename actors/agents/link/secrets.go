package link

import (
	"maps"
	"slices"

	"ovnlb/actors/agents/secrets"
	"ovnlb/messages"
)

// lackingSecrets returns, with their users, those of the secrets that the agent asks for which the proxy
// really uses. So an agent gets no key but those of the proxies on its own host.
func (l *link) lackingSecrets(proxyID string) map[messages.SecretID]messages.Object {
	own := l.shares.byID[messages.LoadBalancerOfProxy(proxyID)]
	if own == nil || own.orders.Term == 0 || own.orders.Term != l.outbox.position.Term {
		return nil
	}
	spec, state := own.work(messages.WorkID{Kind: messages.WorkProxy, ID: proxyID}).Proxy, own.proxies[proxyID]
	if spec == nil || state == nil || len(state.Wanted) == 0 {
		return nil
	}
	users := messages.LoadBalancer{Listeners: spec.Listeners, Pools: spec.Pools}.SecretUsers()
	maps.DeleteFunc(users, func(id messages.SecretID, _ messages.Object) bool { return !slices.Contains(state.Wanted, id) })
	return users
}

func (l *link) askForSecrets(proxyID string) {
	users := l.lackingSecrets(proxyID)
	if delete(l.lacking, proxyID); len(users) > 0 {
		l.lacking[proxyID] = true
		l.env.Secrets.Send(secrets.Want{ProxyID: proxyID, Users: users, ReplyTo: l.self})
	}
}

func (l *link) passOnSecrets(found messages.ProxySecrets) {
	users := l.lackingSecrets(found.ProxyID)
	maps.DeleteFunc(found.Secrets, func(id messages.SecretID, _ messages.Secret) bool {
		_, lacks := users[id]
		return !lacks
	})
	if len(found.Secrets) > 0 {
		l.outbox.add(messages.AgentOrder{Secrets: &found})
	}
}

// recall asks this host's proxies of a load balancer for a secret, unless they lack it themselves.
func (l *link) recall(asked secrets.Recall) {
	if own := l.shares.byID[asked.LoadBalancerID]; own != nil {
		for id, state := range own.proxies {
			if !slices.Contains(state.Wanted, asked.SecretID) {
				l.outbox.add(messages.AgentOrder{Recall: &messages.Recall{ProxyID: id, SecretID: asked.SecretID}})
			}
		}
	}
}
