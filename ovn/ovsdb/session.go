package ovsdb

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	serverDatabase = "_Server"
	// noTransaction asks for a dump. A standalone server keeps no history, and gives this id to everything.
	noTransaction = "00000000-0000-0000-0000-000000000000"
)

var (
	errNotLeader = errors.New("not the leader of its cluster")
	errRelay     = errors.New("it is a relay, whose locks are not shared with other servers: name the database's own servers")
)

// session is the life of one connection: vetting the server, monitoring and locking.
type session struct {
	*peer
	client *Client
	server serverState
	// requested means that the server has the session down as holding the lock, or waiting for it.
	requested bool
	resumed   bool
	turnLocks sync.Map // of *turnLock, by name
}

// serverState is our database's row in the _Server database.
type serverState struct {
	found, clustered, relay, leader, connected bool
	cluster                                    string
	index                                      int
}

// Schema describes a database.
type Schema struct {
	Version string `json:"version"`
	Tables  map[string]struct {
		Columns map[string]jsontext.Value `json:"columns"`
	} `json:"tables"`
}

// Enumerates reports whether the definition of a column lists a value.
func (s Schema) Enumerates(table, column, value string) bool {
	return bytes.Contains(s.Tables[table].Columns[column], []byte(strconv.Quote(value)))
}

type monitorRequest struct {
	Columns []string    `json:"columns"`
	Where   []Condition `json:"where,omitempty"`
}

// open returns the schema's version once the replica is loaded.
func (s *session) open() (string, error) {
	config := s.client.config
	ours := monitorRequest{
		Columns: []string{"model", "leader", "connected", "cid", "index"},
		Where:   []Condition{Equal("name", config.Database)},
	}
	vet := func(_ bool, _ string, in *jsontext.Decoder) error { return s.vet(readChanges(in)) }
	if err := s.monitor(serverDatabase, map[string]monitorRequest{"Database": ours}, "", vet); err != nil {
		return "", err
	}
	var found Schema
	if err := s.call("get_schema", []any{config.Database}, &found); err != nil {
		return "", err
	}
	requests, err := found.requests(config.Tables)
	if err != nil || config.Replica == nil {
		return found.Version, err
	}
	if config.Described != nil {
		config.Described(found)
	}
	return found.Version, s.monitor(config.Database, requests, s.client.position, s.catchUp)
}

// monitor asks for the changes after a transaction. The reply says whether the server's history still
// has it, which a cluster's does for its last 100 at most. Ids are random, so another database, or a
// backup from before the transaction, never has it. Nor has one whose schema has been converted since.
func (s *session) monitor(
	database string, requests map[string]monitorRequest, after string,
	read func(found bool, position string, changes *jsontext.Decoder) error,
) error {
	params := []any{database, database, requests, cmp.Or(after, noTransaction)}
	return s.callStreaming("monitor_cond_since", params, func(in *jsontext.Decoder) error {
		frame := Change{in: in}
		found, err := strconv.ParseBool(frame.String())
		position := frame.String()
		if err = cmp.Or(frame.err, err); err != nil {
			return err
		}
		return read(found, position, in)
	})
}

// catchUp brings the replica up to date, from the changes that it has missed or else from a dump.
func (s *session) catchUp(found bool, position string, in *jsontext.Decoder) error {
	config := s.client.config
	if !found {
		err := config.Replica.Load(readChanges(in))
		if err == nil {
			s.client.position = position
		}
		return err
	}
	// An update edits the replica in place, so it must not begin unless all of it has arrived.
	missed, err := in.ReadValue()
	if err != nil {
		return err
	}
	if s.resumed = true; config.Resuming != nil {
		config.Resuming()
	}
	return s.update(position, jsontext.NewDecoder(bytes.NewBuffer(missed), lenient))
}

func (s *session) update(position string, in *jsontext.Decoder) error {
	s.client.position = "" // Only a dump can mend a replica that has taken part of an update.
	err := s.client.config.Replica.Update(readChanges(in))
	if err == nil {
		s.client.position = position
	}
	return err
}

func (s Schema) requests(tables []Table) (map[string]monitorRequest, error) {
	requests := map[string]monitorRequest{}
	for _, table := range tables {
		present := s.Tables[table.Name].Columns
		request := monitorRequest{Where: table.Where}
		for _, column := range table.Columns {
			if _, ok := present[column]; !ok {
				return nil, fmt.Errorf("schema %s has no column %s.%s: OVN 23.03 or later is needed",
					s.Version, table.Name, column)
			}
			request.Columns = append(request.Columns, column)
		}
		for _, column := range table.Optional {
			if _, ok := present[column]; ok {
				request.Columns = append(request.Columns, column)
			}
		}
		requests[table.Name] = request
	}
	return requests, nil
}

// vet fails unless the server is fit to decide on: locks are per server, and followers lag.
func (s *session) vet(changes Changes) error {
	state := &s.server
	err := changes(func(row *Change) {
		state.found = !row.Deleted
		for column := range row.Columns {
			switch column {
			case "model":
				model := row.String()
				state.clustered, state.relay = model == "clustered", model == "relay"
			case "leader":
				state.leader = row.String() == "true"
			case "connected":
				state.connected = row.String() == "true"
			case "cid":
				state.cluster = row.String()
			case "index":
				state.index = row.Int()
			}
		}
	})
	switch {
	case err != nil:
		return err
	case !state.found:
		return fmt.Errorf("it does not serve %s", s.client.config.Database)
	case state.relay:
		return errRelay
	case !state.clustered:
		return nil
	case !state.leader || !state.connected:
		return errNotLeader
	}
	return s.client.advance(state.cluster, state.index)
}

func (s *session) notify(method string, params *jsontext.Decoder) error {
	switch method {
	case "locked", "stolen":
		frame := Change{in: params}
		frame.expect('[')
		if name := frame.String(); name == s.client.config.Lock {
			s.client.update(func(state *State) { state.Locked = method == "locked" })
		} else if method == "locked" {
			s.turnLock(name).grant()
		}
		return frame.err
	case "update3":
		frame := Change{in: params}
		frame.expect('[')
		database, position := frame.String(), frame.String()
		if frame.err != nil {
			return frame.err
		}
		if database == serverDatabase {
			return s.vet(readChanges(params))
		}
		return s.update(position, params)
	}
	return nil
}
