package life

import (
	"slices"
	"time"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
)

// deleteAfter is how long a removed server must have had no connection before it is deleted. Before 2.6.17, HAProxy
// can crash if a server is deleted while one of its responses is still on its way to a client.
const deleteAfter = time.Minute

// Patch says what the runtime API has made of a worker, which goes on giving the digest that it was started with.
type Patch struct {
	Worker int    `json:"worker"`
	Loaded string `json:"loaded"`
	// Digest is that of the configuration which the worker now serves.
	Digest string `json:"digest"`
	// Unfinished is saved before the first command, and stays if one fails. Only a reload then leads to a known state.
	Unfinished bool            `json:"unfinished,omitzero"`
	Residue    haproxy.Residue `json:"residue"`
}

// update is one that is under way.
type update struct {
	plan   *haproxy.Plan
	config haproxy.Config
	after  haproxy.Residue
}

// patch describes the current worker, even if it has never been updated.
func (m *Machine) patch() Patch {
	p := m.process
	if patch := m.record.Patch; patch != nil && patch.Worker == p.workers.Current && patch.Loaded == p.loaded {
		return *patch
	}
	return Patch{Worker: p.workers.Current, Loaded: p.loaded, Digest: p.digest, Unfinished: p.unrecorded}
}

// beginUpdate reports false if the plan needs a reload.
func (m *Machine) beginUpdate(plan *haproxy.Plan, config haproxy.Config) bool {
	patch := m.patch()
	running, from := m.runningPlan()
	if running == nil || patch.Unfinished || m.process.draining {
		return false
	}
	files := m.filesOf(plan, config)
	commands, after, possible := haproxy.Update(from, config, patch.Residue, files.MembersUp)
	if possible {
		patch.Unfinished = true
		m.record.Patch, m.loading.update = &patch, update{plan, config, after}
		m.await(Update{Worker: patch.Worker, Record: m.record, Files: files, Commands: commands})
	}
	return possible
}

func (m *Machine) updated(err error) {
	u, p, patch := m.loading.update, m.process, *m.record.Patch
	if m.loading.update = (update{}); err != nil {
		m.log("the change takes a reload: %s", err)
		return
	}
	patch.Digest, patch.Unfinished, patch.Residue = u.config.Digest, false, u.after
	m.record.Patch, m.files.syncAt = &patch, time.Time{}
	p.digest, p.updatedAt, p.removedInUse, p.removedQuietSince = u.config.Digest, m.now, len(u.after.Removed) > 0, nil
	m.emit(Count{Updated})
	m.pollSoon()
	m.serves(u.plan, u.config)
}

// readRemoved deletes the removed servers that have long had no connection, and forgets those that are gone.
func (m *Machine) readRemoved(stats master.Stats) {
	p, patch, quietSince := m.process, m.patch(), map[haproxy.ServerKey]time.Time{}
	p.removedInUse = false
	left := slices.DeleteFunc(slices.Clone(patch.Residue.Removed), func(removed haproxy.RemovedServer) bool {
		server, listed := stats.Servers[removed.Key]
		switch since, wasQuiet := p.removedQuietSince[removed.Key]; {
		case !listed:
		case server.Active > 0:
			p.removedInUse = true
		case !wasQuiet:
			quietSince[removed.Key] = m.now
		case m.since(since) < deleteAfter:
			quietSince[removed.Key] = since
		default:
			p.tuning = append(p.tuning, haproxy.Delete(removed.Key))
		}
		return !listed
	})
	if p.removedQuietSince = quietSince; len(left) < len(patch.Residue.Removed) {
		patch.Residue.Removed = left
		m.record.Patch, m.files.syncAt = &patch, time.Time{}
	}
}

func (m *Machine) advanceTuning() {
	if p := m.process; p != nil && len(p.tuning) > 0 {
		m.await(Tune{Worker: p.workers.Current, Commands: p.tuning})
		p.tuning = nil
	}
}
