package main

import (
	"github.com/spf13/cobra"

	"ovnlb/actors/inspect"
)

// offerSocket lets a command do without the configuration, which its user may be unable to read.
func (s *settings) offerSocket(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&s.socket, "socket", "", "`path` of the daemon's socket (default: from the configuration)")
	return cmd
}

func (s *settings) connect() (*inspect.Client, error) {
	if s.socket != "" {
		return inspect.NewClient(s.socket), nil
	}
	cfg, err := s.load()
	if err != nil {
		return nil, err
	}
	return inspect.NewClient(cfg.Socket), nil
}
