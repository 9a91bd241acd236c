package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/testcontainers/testcontainers-go/modules/compose"
)

// composeUp runs the given services, or all of the file's, until ctx ends.
func composeUp(ctx context.Context, project, file string, services []string) (err error) {
	stack, err := compose.NewDockerComposeWith(compose.StackIdentifier(project), compose.WithStackFiles(file))
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, stack.Down(context.WithoutCancel(ctx),
			compose.RemoveOrphans(true), compose.RemoveVolumes(true), compose.RemoveImagesLocal))
	}()
	// Wait holds Up back until the file's health checks pass.
	options := []compose.StackUpOption{compose.Wait(true)}
	if len(services) > 0 {
		options = append(options, compose.RunServices(services...))
	}
	if err := stack.WithOsEnv().Up(ctx, options...); err != nil {
		printLogs(ctx, stack)
		return err
	}
	serve(ctx)
	return nil
}

// printLogs shows what the containers that were created have printed.
func printLogs(ctx context.Context, stack *compose.DockerCompose) {
	if ctx.Err() != nil {
		return
	}
	for _, service := range []string{"mysql", "kafka", "millrace"} {
		container, err := stack.ServiceContainer(ctx, service)
		if err != nil {
			continue
		}
		if log, err := container.Logs(ctx); err == nil {
			fmt.Printf("log of %s:\n", service)
			_, _ = io.Copy(os.Stdout, log) // The caller already has an error to report.
			log.Close()
		}
	}
}
