// Package config reads the daemon's settings from the operator's octavia.conf.
package config

import (
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"ovnlb/messages"
	"ovnlb/octavia/config/oslo"
)

// Source is one --config-file or --config-dir argument.
type Source = oslo.Source

// Config is everything that the daemon and its commands take from the configuration.
type Config struct {
	Files    []string // in the order read
	Warnings []string
	Debug    bool

	Northbound, Southbound Database
	ConnectionTimeout      time.Duration
	RetryMaxInterval       time.Duration
	ProbeInterval          time.Duration // zero: no probes

	AgentEnabled            bool   // octavia-driver-agent runs the provider agent
	DriverOmitted           bool   // enabled_provider_drivers is set, and lacks ovn
	StatusSocket, GetSocket string // Octavia's
	StatsSocket             string
	AnyNetwork              bool // allow_invisible_resource_usage
	// Timeouts are those of a listener whose user names none.
	Timeouts messages.Timeouts
	// Logs is nil unless the proxies are to log requests.
	Logs             *messages.RequestLogs
	Socket           string // ours
	Neutron, Octavia Service

	StateDir                                string
	StateDirSet                             bool // by the operator
	SweepInterval, PendingGrace, SettleTime time.Duration
	MaxPendingRequests                      int
	HostCheckInterval                       time.Duration
	Web                                     Web
	HostAgents                              HostAgents
}

// Database says how to reach one of OVN's databases.
type Database struct {
	Option                          string // what its options start with: "ovn_nb" or "ovn_sb"
	Endpoints                       []string
	PrivateKey, Certificate, CACert string
}

// Web says where the read-only page is served on TCP, if Listen is set.
type Web struct {
	Listen, CertFile, KeyFile string
	Token                     Secret
}

// Load reads the files that octavia-driver-agent would read, given the same arguments.
// Missing credentials are not an error until they are used.
func Load(sources []Source) (*Config, error) {
	files, err := oslo.Files("octavia", "octavia-driver-agent", sources)
	if err != nil {
		return nil, err
	}
	conf, err := oslo.Read(files)
	if err != nil {
		return nil, err
	}
	var (
		general     = conf.Declare(oslo.DefaultSection, generalOptions...)
		api         = conf.Declare("api_settings", apiOptions...)
		agent       = conf.Declare("driver_agent", agentOptions...)
		ovn         = conf.Declare("ovn", ovnOptions...)
		own         = conf.Declare("ovnlb", ownOptions...)
		haproxy     = conf.Declare("haproxy_amphora", haproxyOptions...)
		serviceAuth = conf.Declare("service_auth", serviceOptions...)
		neutron     = conf.Declare("neutron", neutronOptions...)
	)
	c := &Config{
		Files:              files,
		Debug:              general.Bool("debug"),
		Northbound:         readDatabase(ovn, "ovn_nb"),
		Southbound:         readDatabase(ovn, "ovn_sb"),
		ConnectionTimeout:  time.Duration(ovn.Int("ovsdb_connection_timeout", 1)) * time.Second,
		RetryMaxInterval:   time.Duration(max(ovn.Int("ovsdb_retry_max_interval", 0), 1)) * time.Second,
		ProbeInterval:      time.Duration(ovn.Int("ovsdb_probe_interval", 0)) * time.Millisecond,
		AgentEnabled:       slices.Contains(agent.List("enabled_provider_agents"), "ovn"),
		DriverOmitted:      omitsDriver(api),
		StatusSocket:       readPath(agent, "status_socket_path"),
		GetSocket:          readPath(agent, "get_socket_path"),
		StatsSocket:        agent.Text("stats_socket_path"),
		Timeouts:           readTimeouts(haproxy),
		AnyNetwork:         conf.Declare("networking", networkingOptions...).Bool("allow_invisible_resource_usage"),
		Neutron:            readNeutron(neutron, serviceAuth, conf),
		StateDir:           readPath(own, "state_dir"),
		SweepInterval:      readSeconds(own, "sweep_interval"),
		PendingGrace:       readSeconds(own, "pending_grace"),
		SettleTime:         readSeconds(own, "settle_time"),
		MaxPendingRequests: own.Int("max_pending_requests", 1),
		HostCheckInterval:  time.Duration(own.Int("host_check_interval", 0)) * time.Second,
		Web:                readWeb(own),
		HostAgents:         readHostAgents(own),
	}
	c.Logs = readRequestLogs(conf.Declare("amphora_agent", logOptions...), haproxy, c.HostAgents.ProjectLogRate)
	_, c.StateDirSet = own.Raw("state_dir")
	c.Octavia = readOctavia(serviceAuth, c.Neutron, conf)
	c.Socket = filepath.Join(filepath.Dir(c.StatusSocket), "ovnlb.sock")
	if c.ProbeInterval > 0 {
		c.ProbeInterval = max(c.ProbeInterval, time.Second)
	}
	own.Bool("start_daemon") // the agent's option, read here so that a bad value is reported
	if len(general.List("config_source")) > 0 {
		general.Warn("config_source", "ovnlb reads only files and OS_ variables, not these sources")
	}
	if err := conf.Err(); err != nil {
		return nil, err
	}
	c.Warnings = conf.Warnings(own.Name)
	return c, nil
}

// omitsDriver reads a dictionary of NAME:DESCRIPTION pairs. Only octavia-api depends on it, so a
// value that cannot be read does not stop the daemon.
func omitsDriver(api oslo.Section) bool {
	drivers, written := api.Raw("enabled_provider_drivers")
	return written && !strings.Contains(drivers, "$") && !ovnDriver.MatchString(drivers)
}

var ovnDriver = regexp.MustCompile(`(^|,)\s*ovn(lb)?\s*:`)

func readDatabase(ovn oslo.Section, prefix string) Database {
	option := prefix + "_connection"
	endpoints := ovn.List(option)
	if len(endpoints) == 0 {
		ovn.Reject(option, "names no database")
	}
	for i, endpoint := range endpoints {
		method, address, _ := strings.Cut(endpoint, ":")
		method = strings.ToLower(method)
		network := (method == "tcp" || method == "ssl") && !strings.ContainsAny(address, " \t/")
		if address == "" || (!network && method != "unix") {
			ovn.Reject(option, "expected tcp:HOST:PORT, ssl:HOST:PORT or unix:PATH between commas, found %.60q",
				endpoint)
		}
		endpoints[i] = method + ":" + address
	}
	return Database{
		Option:      prefix,
		Endpoints:   endpoints,
		PrivateKey:  ovn.Text(prefix + "_private_key"),
		Certificate: ovn.Text(prefix + "_certificate"),
		CACert:      ovn.Text(prefix + "_ca_cert"),
	}
}

func readPath(section oslo.Section, option string) string {
	path := section.Text(option)
	if path == "" {
		section.Reject(option, "is empty; give a path, or remove the line")
	}
	return path
}

func readSeconds(section oslo.Section, option string) time.Duration {
	return time.Duration(section.Float(option, 0.001) * float64(time.Second))
}

func readWeb(own oslo.Section) Web {
	web := Web{
		Listen:   own.Text("web_listen"),
		CertFile: own.Text("web_cert_file"),
		KeyFile:  own.Text("web_key_file"),
		Token:    Secret(own.Text("web_token")),
	}
	if web.Listen == "" {
		return web
	}
	host, port, _ := net.SplitHostPort(web.Listen)
	switch _, err := strconv.ParseUint(port, 10, 16); {
	case err != nil:
		own.Reject("web_listen", "expected HOST:PORT, found %.60q", web.Listen)
	case (web.CertFile == "") != (web.KeyFile == ""):
		own.Reject("web_listen", "TLS needs both web_cert_file and web_key_file")
	case !isLoopback(host) && (web.CertFile == "" || web.Token == ""):
		own.Reject("web_listen", "an address beyond loopback needs web_cert_file, web_key_file and web_token")
	}
	return web
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && address.IsLoopback())
}
