package supervisor

import (
	"maps"
	"slices"
	"sync"
)

// Directory holds the actors of one kind by key, and spawns one when it is first sent a message.
// It is a locked map and not an actor, so a message is in its receiver's own mailbox when Send
// returns, and nothing sent later can overtake it.
type Directory struct {
	spawn func(key string) *Ref

	mu     sync.Mutex
	actors map[string]*Ref
}

// NewDirectory makes one whose actors have the prefix and their key as their id.
func (s *Supervisor) NewDirectory(kind, prefix string, producer func(key string) Producer) *Directory {
	s.tellKind(kind)
	return &Directory{
		spawn:  func(key string) *Ref { return s.Spawn(kind, prefix+key, producer(key)) },
		actors: map[string]*Ref{},
	}
}

func (d *Directory) Send(key string, message any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ensure(key).Send(message)
}

// Nudge is Ref.Nudge.
func (d *Directory) Nudge(key string, message any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ensure(key).Nudge(message)
}

// Ensure returns the actor, spawned if need be. It is for the one who alone retires that actor.
func (d *Directory) Ensure(key string) *Ref {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.ensure(key)
}

func (d *Directory) ensure(key string) *Ref {
	if d.actors[key] == nil {
		d.actors[key] = d.spawn(key)
	}
	return d.actors[key]
}

// Find returns nil if there is no such actor.
func (d *Directory) Find(key string) *Ref {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.actors[key]
}

func (d *Directory) Keys() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.actors))
}

// Retire stops an actor, unless it has unread messages, which stopping would discard.
func (d *Directory) Retire(key string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if ref := d.actors[key]; ref != nil && !ref.IfNoMail(ref.stop) {
		return false
	}
	delete(d.actors, key)
	return true
}
