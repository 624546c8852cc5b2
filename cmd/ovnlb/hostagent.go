package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"ovnlb/channel"
	"ovnlb/host"
	"ovnlb/host/proxy"
	"ovnlb/messages"
)

func newHostAgent() *cobra.Command {
	config := host.Config{Version: version}
	var listen string
	cmd := &cobra.Command{
		Use:   "host-agent",
		Short: "Run a host agent, which probes members and runs proxies for the provider ovnlb",
		Long: "Run a host agent, as root, on a host that has ovn-controller. It dials every daemon, and reads no\n" +
			"configuration file. When it stops, it leaves its ports and proxies for the next run.",
		Example: "  ovnlb host-agent --daemon controller1:9444,controller2:9444",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := cmp.Or(checkAgentAddresses(config.Daemons, listen), checkProxyLimits(config.Proxies))
			if err != nil {
				return err
			}
			agent, err := host.Start(config, zerolog.New(cmd.ErrOrStderr()).With().Timestamp().Logger())
			if err != nil {
				return err
			}
			defer agent.Stop()
			failed := make(chan error, 1)
			if listen != "" {
				server := &http.Server{Addr: listen, Handler: agent.Routes(), ReadHeaderTimeout: 10 * time.Second}
				defer server.Close()
				go func() { failed <- server.ListenAndServe() }()
			}
			select {
			case <-cmd.Context().Done():
				return nil
			case err := <-failed:
				return fmt.Errorf("--listen: %w", err)
			}
		},
	}
	socket := filepath.Join(cmp.Or(os.Getenv("OVS_RUNDIR"), "/run/openvswitch"), "db.sock")
	flags := cmd.PersistentFlags() // The subcommand takes them all, so that it can be given the unit's options.
	flags.StringSliceVar(&config.Daemons, "daemon", nil, "the `HOST:PORT` of each daemon's [ovnlb] agent_listen")
	flags.StringVar(&config.TLSFile, "tls-file", "/etc/ovnlb/agent.pem", "the `file` with this host's certificate")
	flags.StringVar(&config.OVSDB, "ovsdb", "unix:"+socket, "the `endpoint` of the local Open vSwitch database")
	flags.StringVar(&listen, "listen", "", "serve /metrics and /v1/actors on this loopback `ADDRESS:PORT`")
	proxies := &config.Proxies
	flags.StringVar(&proxies.Program, "haproxy", "haproxy", "HAProxy's `program`, or \"\" to take no proxies")
	flags.StringVar(&proxies.Keepalived, "keepalived", "keepalived", "keepalived's `program`, which VIPs with no router need")
	flags.StringVar(&proxies.Directory, "state-directory", "/run/ovnlb-proxies",
		"the `directory` for the proxies' files and keys, where a tmpfs is mounted if it is not on one")
	flags.IntVar(&proxies.Connections, "proxy-connections", 20_000, "the connections that a proxy takes, unless its flavor or its limits ask for more")
	flags.IntVar(&proxies.MemoryMiB, "proxy-memory", 1024, "the most `MiB` that a proxy may use, unless its flavor says otherwise")
	flags.IntVar(&proxies.Threads, "proxy-threads", 1, "the threads and processors of a proxy, unless its flavor says otherwise")
	flags.IntVar(&proxies.Room.MemoryMiB, "memory", 0, "the `MiB` that all proxies may use together (default half of the host's)")
	flags.Float64Var(&proxies.Room.CPUs, "cpus", 0, "the processors that all proxies may use together (default all)")
	flags.StringVar(&proxies.Label, "label", "", "keep this host for the flavors whose key hosts has this `label`")
	cmd.AddCommand(newHostAgentRemove(&config))
	return cmd
}

func newHostAgentRemove(config *host.Config) *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "remove",
		Short: "End this host's proxies, and remove their keys and the agent's namespaces and ports",
		Long: "End this host's proxies at once, and remove their keys and the agent's namespaces and switch ports.\n" +
			"Drain the host and stop the agent first. Run it as root, with the flags that the agent had.",
		Example: "  systemctl disable --now ovnlb-host-agent\n  ovnlb host-agent remove",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if name == "" {
				identity, err := channel.Load(config.TLSFile)
				if err != nil {
					return fmt.Errorf("name this host with --host, since its certificate cannot be read: %w", err)
				}
				name = identity.Name
			}
			found, err := host.Remove(cmd.Context(), *config, name)
			if err == nil && found == 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "This machine has no proxy or prober of the host %s.\n", name)
			} else if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Removed the %d proxies and probers of the host %s.\n", found, name)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&name, "host", "", "this host's `name`, in place of the one in its certificate")
	return cmd
}

func checkProxyLimits(config proxy.Config) error {
	switch {
	case config.Connections < 1 || config.Connections > 500_000:
		return errors.New("--proxy-connections must be between 1 and 500000")
	case config.MemoryMiB < 64 || config.MemoryMiB > 1<<20:
		return errors.New("--proxy-memory must be between 64 and 1048576")
	case config.Threads < 1 || config.Threads > 64:
		return errors.New("--proxy-threads must be between 1 and 64")
	case config.Room.MemoryMiB != 0 && config.Room.MemoryMiB < 128:
		return errors.New("--memory must be at least 128")
	case config.Room.CPUs != 0 && !(config.Room.CPUs >= 0.1 && config.Room.CPUs <= 4096):
		return errors.New("--cpus must be between 0.1 and 4096")
	case config.Label != "" && !messages.ValidID(config.Label):
		return errors.New("--label must be 1 to 64 letters, digits and hyphens")
	case !filepath.IsAbs(config.Directory):
		return errors.New("--state-directory must be an absolute path")
	}
	return nil
}

func checkAgentAddresses(daemons []string, listen string) error {
	if len(daemons) == 0 {
		return errors.New("name every daemon with --daemon HOST:PORT")
	}
	for _, address := range daemons {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return fmt.Errorf("--daemon: %w", err)
		}
	}
	if address, _ := netip.ParseAddrPort(listen); listen != "" && !address.Addr().IsLoopback() {
		return errors.New("--listen needs a loopback address, such as 127.0.0.1:9445, because it has no login")
	}
	return nil
}
