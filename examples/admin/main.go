// Admin manages what the example proxy uses: it sets up, issues and revokes tokens in
// PostgreSQL, and reports and replays usage.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

const usage = `usage: admin COMMAND [flags]

  init    create the token table, its view and its triggers
  issue   issue a token and print it
  revoke  revoke a token, or all of one customer's
  report  print the usage report
  replay  write a spool to the usage database

"admin COMMAND -h" lists a command's flags.`

// command is one run of the program.
type command struct {
	flags          *flag.FlagSet
	args           []string
	stdin          io.Reader
	stdout, stderr io.Writer
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "admin:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) error {
	if len(args) == 0 {
		return errors.New("no command\n" + usage)
	}
	c := command{flag.NewFlagSet(args[0], flag.ContinueOnError), args[1:], stdin, stdout, stderr}
	c.flags.SetOutput(stderr)
	switch args[0] {
	case "init":
		return c.initTokens(ctx)
	case "issue":
		return c.issue(ctx)
	case "revoke":
		return c.revoke(ctx)
	case "report":
		return c.report(ctx)
	case "replay":
		return c.replay(ctx)
	case "help", "-h", "-help", "--help":
		fmt.Fprintln(stdout, usage)
		return nil
	default:
		return errors.New("unknown command\n" + usage)
	}
}

// parse reads the flags, which at most maxArgs arguments may follow.
func (c command) parse(maxArgs int) error {
	if err := c.flags.Parse(c.args); err != nil {
		return err
	}
	if c.flags.NArg() > maxArgs {
		return errors.New("too many arguments (flags come first)")
	}
	return nil
}
