package ovsdbtest

import (
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
)

// SwitchSchema is the part of Open vSwitch's that a host agent uses. The whole comes only with the switch itself.
const SwitchSchema = `{"name": "Open_vSwitch", "version": "1.0.0", "tables": {
	"Open_vSwitch": {"isRoot": true, "columns": {` + externalIDs + `}},
	"Bridge": {"isRoot": true, "columns": {"name": {"type": "string"},
		"ports": {"type": {"key": {"type": "uuid", "refTable": "Port"}, "min": 0, "max": "unlimited"}}}},
	"Port": {"indexes": [["name"]], "columns": {"name": {"type": "string"}, ` + externalIDs + `,
		"interfaces": {"type": {"key": {"type": "uuid", "refTable": "Interface"}, "max": "unlimited"}}}},
	"Interface": {"columns": {"name": {"type": "string"}, ` + externalIDs + `}}}}`

const externalIDs = `"external_ids": {"type": {"key": "string", "value": "string", "min": 0, "max": "unlimited"}}`

// Switch starts a server with a switch's database, which holds an empty br-int.
func Switch(t T) *Server {
	s := newServer(t, "Open_vSwitch", filepath.Join(Dir(t), "db"))
	require.NoError(t, os.WriteFile(s.base+".schema", []byte(SwitchSchema), 0o600))
	Run(t, "ovsdb-tool", "create", s.File(), s.base+".schema")
	Run(t, "ovsdb-tool", "transact", s.File(),
		`["Open_vSwitch", {"op": "insert", "table": "Bridge", "row": {"name": "br-int"}}]`)
	s.Start()
	return s
}
