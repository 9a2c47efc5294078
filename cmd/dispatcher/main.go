// Command dispatcher runs the gateway, and lets operators see and steer it.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

var version = "dev"

func main() {
	root := &cobra.Command{Use: "dispatcher", Version: version, SilenceUsage: true, SilenceErrors: true}
	path := root.PersistentFlags().String("config", "config.yaml", "config file")
	root.AddCommand(serveCommand(path))
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "dispatcher:", err)
		os.Exit(1)
	}
}
