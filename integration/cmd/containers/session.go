package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
)

// sessionLabel marks the containers of a session with its name.
const sessionLabel = "millrace.test.session"

// session provides a network until ctx ends. Then it removes the network, the
// session's containers, and the directory that they wrote to.
func session(ctx context.Context, name, dir string) error {
	lasting := context.WithoutCancel(ctx)
	docker, err := testcontainers.NewDockerClientWithOpts(lasting)
	if err != nil {
		return err
	}
	if _, err := docker.NetworkCreate(lasting, name, client.NetworkCreateOptions{}); err != nil {
		return err
	}
	serve(ctx)

	// The engine may still be creating or removing a container for a process that is gone.
	for range 60 {
		time.Sleep(time.Second)
		if err = sweep(lasting, docker, name); err == nil {
			break
		}
	}
	return errors.Join(err, os.RemoveAll(dir))
}

func sweep(ctx context.Context, docker client.APIClient, name string) error {
	filters := client.Filters{}.Add("label", sessionLabel+"="+name)
	containers, err := docker.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	if err != nil {
		return err
	}
	for _, container := range containers.Items {
		if err := remove(ctx, docker, container.ID); err != nil {
			return err
		}
	}
	_, err = docker.NetworkRemove(ctx, name, client.NetworkRemoveOptions{})
	return err
}

func remove(ctx context.Context, docker client.APIClient, id string) error {
	_, err := docker.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	return err
}
