package config

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/octavia/config/oslo"
)

// load reads text as the only configuration, whatever this machine has in /etc.
func load(t *testing.T, text string) (*Config, error) {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "octavia.ini")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return Load([]Source{{Path: path}, {Path: dir, Dir: true}})
}

func mustLoad(t *testing.T, text string) *Config {
	t.Helper()
	c, err := load(t, text)
	require.NoError(t, err)
	return c
}

func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/octavia.conf")
	require.NoError(t, err)
	return string(text)
}

// settings leaves out what differs between two files that mean the same.
func settings(c *Config) Config {
	s := *c
	s.Files, s.Warnings = nil, nil
	return s
}

func TestDefaults(t *testing.T) {
	c := settings(mustLoad(t, "[ovn]\novsdb_connection_timeout =\n"))
	c.Neutron, c.Octavia = Service{}, Service{}
	assert.Equal(t, Config{
		HostCheckInterval:  30 * time.Second,
		HostAgents:         HostAgents{LostAfter: time.Minute, ProjectLogRate: 10000},
		Northbound:         Database{Option: "ovn_nb", Endpoints: []string{"tcp:127.0.0.1:6641"}},
		Southbound:         Database{Option: "ovn_sb", Endpoints: []string{"tcp:127.0.0.1:6642"}},
		ConnectionTimeout:  3 * time.Minute,
		RetryMaxInterval:   3 * time.Minute,
		ProbeInterval:      time.Minute,
		StatusSocket:       "/var/run/octavia/status.sock",
		GetSocket:          "/var/run/octavia/get.sock",
		StatsSocket:        "/var/run/octavia/stats.sock",
		Timeouts:           messages.DefaultTimeouts,
		Socket:             "/var/run/octavia/ovnlb.sock",
		StateDir:           "/var/lib/octavia/ovnlb",
		SweepInterval:      30 * time.Second,
		PendingGrace:       time.Minute,
		SettleTime:         3 * time.Second,
		MaxPendingRequests: 10000,
	}, c)
}

func TestSample(t *testing.T) {
	c := mustLoad(t, sample(t))
	assert.Empty(t, c.Warnings)
	assert.True(t, c.Debug)
	assert.Equal(t, Database{
		Option: "ovn_nb", Endpoints: []string{"ssl:192.0.2.1:6641", "ssl:[2001:db8::2]:6641"},
		PrivateKey: "/etc/ovn/key.pem", Certificate: "/etc/ovn/cert.pem", CACert: "/etc/ovn/ca.pem",
	}, c.Northbound)
	assert.Equal(t, time.Second, c.ProbeInterval, "raised to the least that is allowed")
	assert.Equal(t, "/run/lbaas/ovnlb.sock", c.Socket)
	assert.Equal(t, "hunter2 #;$", string(c.Neutron.Password))
	assert.Equal(t, Ref{Name: "Default"}, c.Octavia.ProjectDomain)
	assert.Equal(t, 500*time.Millisecond, c.SettleTime)
	assert.Equal(t, "/var/lib/octavia/ovnlb/web.pem", c.Web.CertFile)
}

func TestSecretsAreRedacted(t *testing.T) {
	c := mustLoad(t, sample(t))
	marshalled, err := json.Marshal(c)
	require.NoError(t, err)
	for _, text := range []string{string(marshalled), fmt.Sprintf("%v %+v %#v %s", c, c, c, c.Web.Token)} {
		assert.NotContains(t, text, "hunter2")
		assert.Contains(t, text, "[redacted]")
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := sample(t)
	edit := func(old, replacement string) string { return strings.ReplaceAll(clean, old, replacement) }
	for name, test := range map[string]struct{ text, warning string }{
		"CRLF":              {edit("\n", "\r\n"), ""},
		"trailing spaces":   {edit("\n", " \t\u00a0\n"), ""},
		"section case":      {edit("[ovn]", "[OVN]"), ""},
		"value case":        {edit("ssl:", "SSL:"), ""},
		"wrapped list":      {edit("6641,", "6641,\n    "), ""},
		"exact name wins":   {clean + "Settle_Time = 9\n", "[ovnlb] Settle_Time is ignored"},
		"Octavia's option":  {clean + "[service_auth]\nREGION_NAME = x\n", "[service_auth] REGION_NAME is ignored"},
		"unknown option":    {clean + "hunter2==\n", ":35: [ovnlb] has no such option"},
		"swallowed option":  {clean + "[neutron]\nother = 1\n password = hunter2\n", ":37: this line is indented"},
		"swallowed section": {clean + "[nova]\nother = 1\n [ovn]\n", ":37: this line is indented"},
		"remote sources":    {clean + "[DEFAULT]\nconfig_source = vault\n", "ovnlb reads only files"},
	} {
		t.Run(name, func(t *testing.T) {
			c := mustLoad(t, test.text)
			assert.Equal(t, settings(mustLoad(t, clean)), settings(c))
			warnings := strings.Join(c.Warnings, "\n")
			assert.Contains(t, warnings, test.warning)
			assert.Equal(t, test.warning == "", warnings == "", warnings)
			assert.NotContains(t, warnings, "hunter2")
		})
	}
}

func TestMisspeltNamesAreIgnoredWithAWarning(t *testing.T) {
	defaults := settings(mustLoad(t, ""))
	for text, spelling := range map[string]string{
		"[ovn]\nOVN_SB_Connection = tcp:a:1":   "[ovn] ovn_sb_connection",
		"[ovnlb]\nsettle-time = 9":             "[ovnlb] settle_time",
		"[ ovn ]\novn_nb_connection = tcp:a:1": "[ovn] ovn_nb_connection",
	} {
		c := mustLoad(t, text)
		assert.Equal(t, defaults, settings(c), text)
		assert.Contains(t, strings.Join(c.Warnings, "\n"), "is ignored, as by oslo.config; the spelling is "+spelling)
	}
}

func TestEncodingsThatOctaviaCannotReadAreNamed(t *testing.T) {
	wide := func(order binary.AppendByteOrder, text string) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	clean := sample(t)
	for text, cause := range map[string]string{
		"\ufeff" + clean: "the file starts with a byte-order mark",
		wide(binary.LittleEndian, "\ufeff"+clean): "this line is not UTF-8",
		wide(binary.LittleEndian, clean):          "this line is not UTF-8",
		wide(binary.BigEndian, clean):             "this line is not UTF-8",
	} {
		_, err := load(t, text)
		assert.ErrorContains(t, err, "octavia.ini:1: "+cause)
	}
}

func TestRefusals(t *testing.T) {
	var doubling strings.Builder
	for i := range 64 {
		fmt.Fprintf(&doubling, "x%d = $x%d$x%d\n", i, i+1, i+1)
	}
	for _, test := range []struct{ text, cause string }{
		{"password = hunter2", "octavia.ini:1: an option must follow a [section]"},
		{"[ovn]\n\nhunter2", "octavia.ini:3: expected a [section]"},
		{"[ovn]\n password = hunter2", ":2: an indented line"},
		{"[ovn] # note", ":1: a section header must end with ]"},
		{"[ovn]\n# caf\xe9", ":2: this line is not UTF-8"},
		{"#" + strings.Repeat("x", 4<<20), "larger than the limit of 4 MiB"},
		{"[service_auth]\npassword = a$hunter2", ":2: [service_auth] password: a $ in it"},
		{"[service_auth]\nusername = u\n password = hunter2", ":2: [service_auth] username: the next line is indented"},
		{"[service_auth]\npassword = hunter2\ntimeout = $password",
			`timeout: expected a number from 0 to 2147483647, found "$password"`},
		{"[ovnlb]\nstate_dir = $state_dir/x", "form a circle"},
		{"[ovnlb]\nstate_dir = $x0\nx64 = x\n" + doubling.String(), "more than the limit of 4 MiB"},
		{"[DEFAULT]\ndebug = true # for now", "start a comment only at the beginning of a line"},
		{"[ovn]\novn_nb_connection = 192.0.2.1:6641", "[ovn] ovn_nb_connection: expected tcp:HOST:PORT"},
		{"[ovn]\novn_nb_connection = tcp:a:1 tcp:b:1", "between commas"},
		{"[ovn]\novn_nb_connection = tcp:a:1\n  tcp:b:1", "end the line above it with a comma"},
		{"[ovn]\novn_sb_connection =", "[ovn] ovn_sb_connection: names no database"},
		{"[ovn]\novsdb_probe_interval = -1", "a whole number from 0"},
		{"[neutron]\nendpoint_type = private", "[neutron] endpoint_type: expected public, internal or admin"},
		{"[ovnlb]\nsweep_interval = 0", "[ovnlb] sweep_interval: expected a number from 0.001"},
		{"[ovnlb]\npending_grace = 1e99", "[ovnlb] pending_grace: expected a number"},
		{"[ovnlb]\nstart_daemon = maybe", "expected true or false"},
		{"[ovnlb]\nstate_dir =", "[ovnlb] state_dir: is empty"},
		{"[ovnlb]\nweb_listen = 9877", "expected HOST:PORT"},
		{"[ovnlb]\nweb_listen = localhost:9877\nweb_key_file = k", "TLS needs both"},
		{"[ovnlb]\nweb_listen = :9877\nweb_token = hunter2", "beyond loopback"},
		{"[ovnlb]\nweb_listen = [::]:9877\nweb_cert_file = c\nweb_key_file = k", "beyond loopback"},
	} {
		t.Run(test.cause, func(t *testing.T) {
			_, err := load(t, test.text)
			require.ErrorContains(t, err, test.cause)
			assert.NotContains(t, err.Error(), "hunter2")
		})
	}
}

func TestLoopbackPageNeedsNoTLS(t *testing.T) {
	for _, address := range []string{"127.0.0.1:9877", "[::1]:9877", "localhost:0"} {
		assert.Equal(t, Web{Listen: address}, mustLoad(t, "[ovnlb]\nweb_listen = "+address).Web)
	}
}

func TestEmptyFileIsPointedOut(t *testing.T) {
	assert.Contains(t, strings.Join(mustLoad(t, "").Warnings, ""), "sets nothing")
}

func TestErrorNamesTheVariable(t *testing.T) {
	t.Setenv("OS_OVNLB__SETTLE_TIME", "soon")
	_, err := load(t, "[ovnlb]\nsettle_time = 1")
	require.ErrorContains(t, err, "OS_OVNLB__SETTLE_TIME: [ovnlb] settle_time")
}

func TestMissingSourceIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "absent")
	for _, dir := range []bool{false, true} {
		_, err := Load([]Source{{Path: path, Dir: dir}})
		require.ErrorIs(t, err, os.ErrNotExist)
		require.ErrorContains(t, err, path)
	}
}

func TestShimDeclaresTheSameOptions(t *testing.T) {
	python := exec.CommandContext(t.Context(), "/usr/bin/python3", "-B", "-c", `
import json, ovnlb_driver.options
text = lambda default: default[0] if isinstance(default, list) else str(default).lower().replace("none", "")
groups = ovnlb_driver.options.list_opts()
print(json.dumps({name: {o.name: text(o.default) for o in options} for name, options in groups}))`)
	python.Dir = "../shim"
	declared, err := python.Output()
	require.NoError(t, err)

	expected := map[string]map[string]string{"ovn": {}, "ovnlb": {}}
	for section, options := range map[string][]oslo.Option{"ovn": ovnOptions, "ovnlb": ownOptions} {
		for _, option := range options {
			expected[section][option.Name] = option.Default
		}
	}
	var actual map[string]map[string]string
	require.NoError(t, json.Unmarshal(declared, &actual))
	assert.Equal(t, expected, actual)
}

func FuzzLoad(f *testing.F) {
	f.Add(sample(f))
	f.Add("\xff\xfe[\x00a\x00]\x00")
	f.Add("[neutron]\r\nauth_section = x\r[x]\nauth_url: '${DEFAULT.a}\\$$b'\n more\nb = $neutron.timeout")
	dir := f.TempDir()
	path := filepath.Join(dir, "octavia.ini")
	f.Fuzz(func(t *testing.T, text string) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		c, err := Load([]Source{{Path: path}, {Path: dir, Dir: true}})
		if err != nil {
			require.ErrorContains(t, err, path, "every refusal names the file")
			return
		}
		require.NotEmpty(t, c.Northbound.Endpoints)
		require.NotEmpty(t, c.Neutron.Interfaces)
		require.Positive(t, min(c.ConnectionTimeout, c.SweepInterval, c.PendingGrace, c.SettleTime, c.Neutron.Timeout))
	})
}

func TestAFileThatStillListsFeaturesLoads(t *testing.T) {
	assert.Empty(t, mustLoad(t, "[ovnlb]\nfeatures = weights, no_such_feature").OtherChanges(mustLoad(t, "")))
}

func TestRequestLogsTakeTheAmphorasOptions(t *testing.T) {
	const targets = "[amphora_agent]\ntenant_log_targets = 192.0.2.1:514, 2001:db8::1:10514,[2001:db8::2]:514, nonsense\n"
	assert.Nil(t, mustLoad(t, "").Logs)
	assert.Nil(t, mustLoad(t, targets+"[haproxy_amphora]\nconnection_logging = false").Logs)

	c := mustLoad(t, targets+"log_protocol = TCP\nuser_log_facility = 3")
	assert.Equal(t, &messages.RequestLogs{
		Targets: []string{"192.0.2.1:514", "[2001:db8::1]:10514", "[2001:db8::2]:514"}, TCP: true, Facility: 3,
		Format: messages.DefaultLogFormat, QueueSize: 10000, Rate: 10000, RetrySeconds: 2,
	}, c.Logs)
	assert.Contains(t, fmt.Sprint(c.Warnings), `"nonsense", which is not HOST:PORT`)
}
