package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"net/netip"
	"os"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
)

// run runs a program of an image in place of its entry point. The program has this
// process's standard streams, and run returns its exit code once the container is gone.
func run(ctx context.Context, args []string) (code int, err error) {
	request, err := parseRequest(args)
	if err != nil {
		return 0, err
	}
	docker, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err != nil {
		return 0, err
	}
	created, err := testcontainers.GenericContainer(ctx, testcontainers.GenericContainerRequest{ContainerRequest: request})
	if err != nil {
		return 0, err
	}
	id := created.GetContainerID()
	defer func() { err = errors.Join(err, remove(ctx, docker, id)) }()

	streams, err := docker.ContainerAttach(ctx, id, client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err != nil {
		return 0, err
	}
	defer streams.Close()
	if err := created.Start(ctx); err != nil {
		return 0, err
	}
	go func() {
		// A program may exit without reading its input.
		_, _ = io.Copy(streams.Conn, os.Stdin)
		_ = streams.CloseWrite()
	}()
	if _, err := stdcopy.StdCopy(os.Stdout, os.Stderr, streams.Reader); err != nil {
		return 0, err
	}
	exit := docker.ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
	select {
	case result := <-exit.Result:
		return int(result.StatusCode), nil
	case err := <-exit.Error:
		return 0, err
	}
}

func parseRequest(args []string) (request testcontainers.ContainerRequest, err error) {
	var mounts []mount.Mount
	bindings := network.PortMap{}
	flags := flag.NewFlagSet("run", flag.ContinueOnError)
	flags.StringVar(&request.Name, "name", "", "the container's name")
	session := flags.String("session", "", "the session that removes the container if this process cannot")
	user := flags.String("user", "", "the program's UID:GID")
	dir := flags.String("dir", "", "the working directory")
	networkName := flags.String("network", "none", "the session's network, host or none")
	host := flags.String("host", "", "the container's host name, also on the session's network")
	flags.Func("mount", "a directory to share, at the same path; may be repeated", func(dir string) error {
		mounts = append(mounts, mount.Mount{Type: mount.TypeBind, Source: dir, Target: dir})
		return nil
	})
	flags.Func("publish", "a port to publish on loopback, under the same number; may be repeated", func(number string) error {
		port, err := network.ParsePort(number)
		if err != nil {
			return err
		}
		bindings[port] = []network.PortBinding{{HostIP: netip.MustParseAddr("127.0.0.1"), HostPort: number}}
		request.ExposedPorts = append(request.ExposedPorts, port.String())
		return nil
	})
	if err := flags.Parse(args); err != nil {
		return request, err
	}
	if flags.NArg() < 2 {
		return request, errors.New("run needs an image and a program")
	}
	if *networkName == *session {
		// Given no port, testcontainers publishes those of the image on every interface.
		if len(bindings) == 0 {
			return request, errors.New("a container on the session's network needs -publish")
		}
		request.Networks = []string{*session}
		request.NetworkAliases = map[string][]string{*session: {*host}}
	}
	request.Image, request.Entrypoint = flags.Arg(0), flags.Args()[1:]
	request.Labels = map[string]string{sessionLabel: *session}
	request.ConfigModifier = func(config *container.Config) {
		config.User, config.WorkingDir, config.Hostname = *user, *dir, *host
		config.OpenStdin, config.StdinOnce = true, true
	}
	request.HostConfigModifier = func(config *container.HostConfig) {
		config.NetworkMode, config.Mounts, config.PortBindings = container.NetworkMode(*networkName), mounts, bindings
	}
	return request, nil
}
