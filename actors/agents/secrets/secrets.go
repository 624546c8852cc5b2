// Package secrets is the actor that holds certificates and keys, in memory only, on their way from Octavia to
// the host agents. The daemon that gives the orders is often not the one that got the call, so it also fetches them.
package secrets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"ovnlb/actors/supervisor"
	"ovnlb/backoff"
	"ovnlb/messages"
)

const (
	// lifetime is how long a daemon holds a secret. Agents keep theirs, and Octavia can be asked again.
	lifetime = 5 * time.Minute
	// WantLifetime is how long a Want counts. A link repeats it for as long as a proxy lacks the secret.
	WantLifetime = 10 * time.Second
	// Octavia shows a new secret only once it has committed, so a first attempt may well fail.
	firstRetry      = 250 * time.Millisecond
	longestRetry    = 30 * time.Second
	parallelFetches = 4
)

// Octavia is the get socket of octavia-driver-agent.
type Octavia interface {
	Secrets(ctx context.Context, user messages.Object) ([]messages.Secret, error)
}

type (
	// Offer hands over the secrets that came with a call.
	Offer []messages.Secret
	// Want asks for a proxy's secrets, and names an object that uses each. The answers are
	// messages.ProxySecrets, each with some of them.
	Want struct {
		ProxyID string
		Users   map[messages.SecretID]messages.Object
		ReplyTo *supervisor.Ref
	}
	// Recall goes to the links when Octavia does not hand a secret over, since a proxy may still have it.
	Recall struct {
		LoadBalancerID string
		SecretID       messages.SecretID
	}
	// Recalled is an agent's answer. A secret's id is its digest, so an agent cannot slip in another.
	Recalled []messages.Secret
)

type keeper struct {
	octavia Octavia
	recall  func(Recall)
	self    *supervisor.Ref
	held    map[messages.SecretID]heldSecret
	wanted  map[messages.SecretID]*want
	fetches int
}

type heldSecret struct {
	secret  messages.Secret
	expires time.Time
}

type want struct {
	user    messages.Object
	askers  map[asker]bool
	expires time.Time
	// Each secret has its own delay, so that one that has been deleted holds up no other.
	fetching bool
	delay    time.Duration
	next     time.Time
	err      error
}

type asker struct {
	proxyID string
	link    *supervisor.Ref
}

type fetch struct {
	id      messages.SecretID
	user    messages.Object
	secrets []messages.Secret
	err     error
}

// review asks for one look at the wanted secrets after a burst of messages.
type review struct{}

// Producer keeps the state across a crash, since fetches are still under way.
func Producer(octavia Octavia, recall func(Recall)) supervisor.Producer {
	k := &keeper{octavia: octavia, recall: recall, held: map[messages.SecretID]heldSecret{}, wanted: map[messages.SecretID]*want{}}
	return func(self *supervisor.Ref) supervisor.Actor {
		k.self = self
		return k
	}
}

func (k *keeper) Receive(message any) {
	switch message := message.(type) {
	case Offer:
		k.hold(message)
	case Recalled:
		k.hold(slices.DeleteFunc(message, func(secret messages.Secret) bool { return k.wanted[secret.ID()] == nil }))
	case Want:
		k.ask(message)
	case supervisor.TaskEnded[*fetch]:
		k.fetched(message.Task)
		if message.Panic != nil {
			panic(message.Panic)
		}
	case review, supervisor.Tick:
		k.review()
		return
	}
	k.self.Nudge(review{})
}

func (k *keeper) hold(secrets []messages.Secret) {
	answers := map[asker]messages.Secrets{}
	for _, secret := range secrets {
		id := secret.ID()
		k.held[id] = heldSecret{secret, time.Now().Add(lifetime)}
		if w := k.wanted[id]; w != nil {
			for asker := range w.askers {
				if answers[asker] == nil {
					answers[asker] = messages.Secrets{}
				}
				answers[asker][id] = secret
			}
			delete(k.wanted, id)
		}
	}
	for asker, found := range answers {
		asker.link.Send(messages.ProxySecrets{ProxyID: asker.proxyID, Secrets: found})
	}
}

func (k *keeper) ask(asked Want) {
	found := messages.Secrets{}
	for id, user := range asked.Users {
		if held, has := k.held[id]; has {
			found[id] = held.secret
			continue
		}
		if k.wanted[id] == nil {
			k.wanted[id] = &want{askers: map[asker]bool{}}
		}
		w := k.wanted[id]
		w.user, w.askers[asker{asked.ProxyID, asked.ReplyTo}], w.expires = user, true, time.Now().Add(WantLifetime)
	}
	if len(found) > 0 {
		asked.ReplyTo.Send(messages.ProxySecrets{ProxyID: asked.ProxyID, Secrets: found})
	}
}

func (k *keeper) review() {
	now := time.Now()
	maps.DeleteFunc(k.held, func(_ messages.SecretID, held heldSecret) bool { return now.After(held.expires) })
	maps.DeleteFunc(k.wanted, func(_ messages.SecretID, w *want) bool { return now.After(w.expires) })
	var problem error
	next := now.Add(WantLifetime)
	for id, w := range k.wanted {
		if w.err != nil {
			problem = w.err
		}
		if now.Before(w.next) && w.next.Before(next) {
			next = w.next
		} else if !now.Before(w.next) && !w.fetching && k.fetches < parallelFetches {
			k.fetch(id, w)
		}
	}
	if k.self.Rest(problem); k.fetches > 0 {
		k.self.Enter("asking Octavia")
	}
	if len(k.held)+len(k.wanted) > 0 {
		k.self.SetTimer(next)
	}
}

func (k *keeper) fetch(id messages.SecretID, w *want) {
	w.fetching = true
	k.fetches++
	f, octavia := &fetch{id: id, user: w.user}, k.octavia
	supervisor.Go(k.self, f, func(ctx context.Context) { f.secrets, f.err = octavia.Secrets(ctx, f.user) })
}

func (k *keeper) fetched(f *fetch) {
	k.fetches--
	k.hold(f.secrets)
	w := k.wanted[f.id]
	if w == nil {
		return
	}
	if f.err == nil {
		f.err = errors.New("Octavia has another in its place")
	}
	w.err = fmt.Errorf("a proxy lacks a certificate of %s, which may have been deleted: %w", f.user.ID, f.err)
	w.fetching, w.delay = false, backoff.Next(w.delay, firstRetry, longestRetry)
	w.next = time.Now().Add(w.delay)
	for asker := range w.askers {
		k.recall(Recall{messages.LoadBalancerOfProxy(asker.proxyID), f.id})
	}
}
