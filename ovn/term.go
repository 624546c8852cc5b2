package ovn

import (
	"fmt"
	"strconv"
	"time"

	"ovnlb/ovn/ovsdb"
)

// keyTerm is the note that holds the term of the last daemon to have gained the Northbound lock.
const keyTerm = "ovnlb:term"

// Term returns the one in which this daemon may give orders to host agents, or zero if it may not.
// A view with a term shows everything that earlier lock holders wrote.
func (v View) Term() int64 {
	if v.agents.term != v.storedTerm() {
		return 0
	}
	return v.agents.term
}

// storedTerm takes a damaged note for none, since a new term never falls below the clock anyway.
func (v View) storedTerm() int64 {
	term, err := strconv.ParseInt(v.north.notes[keyTerm], 10, 62)
	if err != nil {
		return 0
	}
	return term
}

// RaiseTerm begins a term that is above the stored one and above the given one. It is also no lower than
// the clock, so that restoring an old database brings no old term back. The server refuses unless this
// daemon holds the lock.
func (d *Databases) RaiseTerm(above int64) (term int64, err error) {
	var losses uint64
	d.Read(func(view View) {
		term, losses = max(view.storedTerm()+1, above+1, time.Now().UnixMilli()), view.agents.lockLosses
	})
	note := map[string]string{keyTerm: strconv.FormatInt(term, 10)}
	if err := changeNotes(d.nb, []string{keyTerm}, note, ovsdb.AssertLock(lockName)); err != nil {
		return 0, fmt.Errorf("beginning a term for the orders to host agents: %w", err)
	}
	return term, d.write(func() (Notice, error) {
		if d.agents.lockLosses != losses {
			return Notice{}, ovsdb.ErrDisconnected
		}
		d.agents.term = term
		return Notice{Agents: true}, nil
	})
}

// followLock ends the term as soon as the lock may have passed to another daemon.
func (d *Databases) followLock(state ovsdb.State) {
	if state.Connected && state.Locked {
		return
	}
	d.mu.Lock()
	had := d.agents.term != 0
	d.agents.term = 0
	d.agents.lockLosses++
	d.mu.Unlock()
	if had {
		d.notify(Notice{Agents: true})
	}
}
