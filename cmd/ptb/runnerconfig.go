package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/BurntSushi/toml"
	"github.com/urfave/cli/v2"

	"gitlab.com/ptb-ci/ptb/internal/config"
)

// runner is a [[runners]] block of GitLab Runner's config.toml.
type runner struct {
	Executor  string `toml:"executor"`
	Shell     string `toml:"shell"`
	BuildsDir string `toml:"builds_dir"`
	CacheDir  string `toml:"cache_dir"`
	Custom    struct {
		ConfigExec  string   `toml:"config_exec"`
		ConfigArgs  []string `toml:"config_args"`
		PrepareExec string   `toml:"prepare_exec"`
		PrepareArgs []string `toml:"prepare_args"`
		RunExec     string   `toml:"run_exec"`
		RunArgs     []string `toml:"run_args"`
		CleanupExec string   `toml:"cleanup_exec"`
		CleanupArgs []string `toml:"cleanup_args"`
	} `toml:"custom"`
}

func runnerConfigCommand() *cli.Command {
	return &cli.Command{
		Name: "runner-config", Usage: "print the [[runners]] block for gitlab-runner register --template-config", Flags: []cli.Flag{configFlag()},
		Action: withConfig(printRunnerConfig),
	}
}

func printRunnerConfig(_ *cli.Context, settings *config.Config) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var flags []string
	if settings.Path != "" {
		path, err := filepath.Abs(settings.Path)
		if err != nil {
			return err
		}
		flags = []string{"--config", path}
	}
	args := func(stage string) []string { return append([]string{stage}, flags...) }
	r := runner{
		Executor: "custom", Shell: "bash",
		BuildsDir: cmp.Or(settings.BuildsDir, config.DefaultBuildsDir), CacheDir: cmp.Or(settings.CacheDir, config.DefaultCacheDir),
	}
	c := &r.Custom
	c.ConfigExec, c.PrepareExec, c.RunExec, c.CleanupExec = self, self, self, self
	c.ConfigArgs, c.PrepareArgs, c.RunArgs, c.CleanupArgs = args("config"), args("prepare"), args("run"), args("cleanup")

	fmt.Println("# gitlab-runner register --template-config THIS_FILE --url https://gitlab.example.com")
	return toml.NewEncoder(os.Stdout).Encode(struct {
		Runners []runner `toml:"runners"`
	}{[]runner{r}})
}
