package main

import (
	"github.com/spf13/pflag"

	"ovnlb/octavia/config"
)

// settings are the flags that say where the configuration and the daemon are.
type settings struct {
	sources []config.Source
	socket  string
}

func (s *settings) register(flags *pflag.FlagSet) {
	// Both flags fill one list, because their order decides which value wins.
	source := func(dir bool) func(string) error {
		return func(path string) error {
			s.sources = append(s.sources, config.Source{Path: path, Dir: dir})
			return nil
		}
	}
	flags.Func("config-file", "read this `file`; may be repeated (default: octavia.conf, where Octavia looks for it)",
		source(false))
	flags.Func("config-dir", "read the *.conf files of this `directory`; may be repeated", source(true))
}

func (s *settings) load() (*config.Config, error) { return config.Load(s.sources) }
