package haproxy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ovnlb/messages"
)

// A reload leaves a process behind for as long as its connections last. So members, limits and the listeners'
// certificates are changed in the running worker, through HAProxy's runtime API.

// ServerKey names a member in one of its pool's backends.
type ServerKey struct{ Backend, MemberID string }

func (k ServerKey) String() string { return k.Backend + "/" + k.MemberID }

type serverLine struct {
	// options has the address, and all that cannot be changed once the server exists.
	options string
	weight  int
	checked bool
}

// Command is one line for the runtime API.
type Command struct {
	Text string
	// Payload, unless it is empty, names the secret that follows the line.
	Payload messages.SecretID
	// Expect is a part of the answer to a command that has worked. If it is empty, the answer must be too.
	Expect string
}

// Residue is how a worker that has been updated differs from one that has just read the same configuration.
type Residue struct {
	// Removed has the servers that get no new connections, and stay until their last one has ended.
	Removed []RemovedServer `json:"removed,omitempty"`
	// Certificates has, by listener, the names under which HAProxy holds them. Those are the names of the files that it read.
	Certificates map[string][]HeldCertificate `json:"certificates,omitempty"`
}

type RemovedServer struct {
	Key     ServerKey `json:"key"`
	Options string    `json:"options"`
}

type HeldCertificate struct {
	Name messages.SecretID `json:"name"`
	Now  messages.SecretID `json:"now"`
}

// SetLimit is the command that changes how many connections a listener takes.
func SetLimit(listenerID string, connections int) Command {
	return Command{Text: fmt.Sprintf("set maxconn frontend %s %d", listenerID, connections)}
}

// Delete is the command that frees a removed server. HAProxy refuses it while the server has a connection.
func Delete(key ServerKey) Command {
	return Command{Text: "del server " + key.String(), Expect: "Server deleted"}
}

// Update returns the commands that take a worker from one configuration to another, or false if that needs a reload.
// A new member that the map has as false starts down.
func Update(from, to Config, before Residue, up map[string]bool) (commands []Command, after Residue, ok bool) {
	if from.shape != to.shape {
		return nil, Residue{}, false
	}
	servers, removed, serversOK := updateServers(from, to, before.Removed, up)
	commands, held, certificatesOK := updateCertificates(from, to, before.Certificates)
	for _, id := range slices.Sorted(maps.Keys(to.Shares)) {
		if from.Shares[id] != to.Shares[id] {
			commands = append(commands, SetLimit(id, to.Shares[id]))
		}
	}
	return append(commands, servers...), Residue{removed, held}, serversOK && certificatesOK
}

// updateServers removes last, so that a pool whose members are all replaced is never empty.
func updateServers(from, to Config, before []RemovedServer, up map[string]bool) (commands []Command, removed []RemovedServer, ok bool) {
	set := func(key ServerKey, change ...any) {
		commands = append(commands, Command{Text: fmt.Sprint("set server ", key, " ") + fmt.Sprint(change...)})
	}
	present := map[ServerKey]string{}
	for _, s := range before {
		present[s.Key] = s.Options
		if _, back := to.servers[s.Key]; !back {
			removed = append(removed, s)
		}
	}
	for _, key := range sortedKeys(to.servers) {
		wanted := to.servers[key]
		old, serving := from.servers[key]
		switch options := cmp.Or(old.options, present[key]); {
		case options == "":
			commands = append(commands, addServer(key, wanted)...)
		case options != wanted.options:
			return nil, nil, false
		}
		// HAProxy takes a server for healthy when it leaves maintenance, so it gets its weight only afterwards.
		if isUp, known := up[key.MemberID]; !serving {
			set(key, "weight 0")
			if set(key, "state ready"); known && !isUp {
				set(key, "health down")
			}
		}
		if !serving || old.weight != wanted.weight {
			set(key, "weight ", wanted.weight)
		}
	}
	for _, key := range sortedKeys(from.servers) {
		if _, stays := to.servers[key]; !stays {
			set(key, "state maint")
			removed = append(removed, RemovedServer{key, from.servers[key].options})
		}
	}
	return commands, removed, true
}

func addServer(key ServerKey, s serverLine) []Command {
	// Early releases of 2.6 do not give such a server the usual defaults, and it would reuse no connection.
	const defaults = "pool-max-conn -1 pool-purge-delay 5s"
	commands := []Command{{
		Text: fmt.Sprintf("add server %s %s weight %d %s", key, s.options, max(s.weight, 1), defaults), Expect: "New server registered",
	}}
	if s.checked {
		commands = append(commands, Command{Text: "enable health " + key.String()})
	}
	return commands
}

func sortedKeys(servers map[ServerKey]serverLine) []ServerKey {
	return slices.SortedFunc(maps.Keys(servers), func(a, b ServerKey) int {
		return cmp.Or(strings.Compare(a.Backend, b.Backend), strings.Compare(a.MemberID, b.MemberID))
	})
}

// updateCertificates fails if a certificate is to change for only some of its users, since HAProxy holds it once.
func updateCertificates(from, to Config, before map[string][]HeldCertificate) ([]Command, map[string][]HeldCertificate, bool) {
	var commands []Command
	after, content := map[string][]HeldCertificate{}, map[messages.SecretID]messages.SecretID{}
	for id := range to.pinned {
		content[id] = id
	}
	for _, listenerID := range slices.Sorted(maps.Keys(to.certificates)) {
		held := slices.Clone(before[listenerID])
		if held == nil {
			for _, id := range from.certificates[listenerID] {
				held = append(held, HeldCertificate{id, id})
			}
		}
		for i, wanted := range assign(held, to.certificates[listenerID]) {
			name := held[i].Name
			if decided, has := content[name]; has && decided != wanted {
				return nil, nil, false
			} else if !has && wanted != held[i].Now {
				commands = append(commands,
					Command{Text: "set ssl cert " + SecretFile(name), Payload: wanted, Expect: "Transaction created"},
					Command{Text: "commit ssl cert " + SecretFile(name), Expect: "Success!"})
			}
			content[name], held[i].Now = wanted, wanted
		}
		after[listenerID] = held
	}
	return commands, after, true
}

// assign says what each held certificate is to become. The default stays first, and any other that is still wanted
// stays where it is, so that its names are never missing.
func assign(held []HeldCertificate, wanted []messages.SecretID) []messages.SecretID {
	isHeld := func(id messages.SecretID) bool {
		return slices.ContainsFunc(held[1:], func(h HeldCertificate) bool { return h.Now == id })
	}
	assigned, fresh := []messages.SecretID{wanted[0]}, slices.DeleteFunc(slices.Clone(wanted[1:]), isHeld)
	for _, h := range held[1:] {
		if !slices.Contains(wanted[1:], h.Now) {
			h.Now, fresh = fresh[0], fresh[1:]
		}
		assigned = append(assigned, h.Now)
	}
	return assigned
}
