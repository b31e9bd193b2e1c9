// Probe prints the promises of the command line and the Rancher driver of the checkout that it is built in, as JSON.
package main

import (
	"context"
	"encoding/json"
	"log"
	"net"
	"os"
	"time"

	"github.com/rancher/kontainer-engine/types"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"slipway.dev/slipway/internal/entry/cli"
	"slipway.dev/slipway/internal/entry/rancher"
	"slipway.dev/slipway/test/compat/entrypoints"
)

func main() {
	promises := entrypoints.Promises{}
	promises.AddCommand("", cli.Commands())
	err := askDriver(promises)
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(promises)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// askDriver gets the options as Rancher does.
func askDriver(promises entrypoints.Promises) error {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address := free.Addr().String()
	if err := free.Close(); err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(address)

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	go func() {
		if err := rancher.Serve(ctx, port); err != nil {
			log.Fatal(err)
		}
	}()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	driver := types.NewDriverClient(conn)

	create, err := driver.GetDriverCreateOptions(ctx, &types.Empty{})
	if err != nil {
		return err
	}
	update, err := driver.GetDriverUpdateOptions(ctx, &types.Empty{})
	if err != nil {
		return err
	}
	promises.AddOptions("create", create)
	promises.AddOptions("update", update)
	return nil
}
