import { setTimeout as sleep } from 'node:timers/promises';
import { VNodeState } from '@eventstore/db-client';
import gossip from '@eventstore/db-client/generated/gossip_grpc_pb.js';
import shared from '@eventstore/db-client/generated/shared_pb.js';
import { Client } from '@grpc/grpc-js';
import { messageOf } from '../store-error.js';
import type { Settings } from './settings.js';

const POLL_MS = 100;

export function dial(address: string, settings: Settings): Client {
  return new Client(address, settings.channelCredentials, {
    // With the global pool, a new client would be handed the very socket, or the back-off, that it is replacing.
    'grpc.use_local_subchannel_pool': 1,
    'grpc.service_config_disable_resolution': 1,
    'grpc.max_receive_message_length': 17 * 1024 * 1024,
    'grpc-node.flow_control_window': 1024 * 1024,
  });
}

/**
 * Asks all seeds at once, until `signal` aborts, for a leader that answers and agrees that it leads. Followers go on
 * naming a frozen leader for seconds, and asking one seed at a time would wait on that same node.
 */
export async function findLeader(
  settings: Settings,
  signal: AbortSignal,
  onProblem: (problem: string) => void,
): Promise<string> {
  const clients = new Map<string, Client>();
  let found = false;

  const leaderAccordingTo = (address: string): Promise<string> => {
    const client = clients.get(address) ?? dial(address, settings);
    clients.set(address, client);
    return askForLeader(client, Date.now() + settings.deadlineMs / 4);
  };
  const searching = (): boolean => !found && !signal.aborted;
  const poll = async (seed: string): Promise<string> => {
    while (searching()) {
      try {
        const leader = await leaderAccordingTo(seed);
        if (leader === seed || (searching() && leader === (await leaderAccordingTo(leader)))) return leader;
      } catch (error) {
        onProblem(messageOf(error));
      }
      await sleep(POLL_MS);
    }
    throw new Error('No leader was found.');
  };

  try {
    return await Promise.any(settings.seeds.map(poll));
  } finally {
    found = true;
    for (const client of clients.values()) client.close();
  }
}

function askForLeader(client: Client, deadline: number): Promise<string> {
  const { path, requestSerialize, responseDeserialize } = gossip.GossipService.read;
  return new Promise((resolve, reject) => {
    const request = new shared.Empty();
    client.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, { deadline }, (error, cluster) => {
      const leader = cluster
        ?.getMembersList()
        .find((member) => member.getIsAlive() && member.getState() === VNodeState.LEADER)
        ?.getHttpEndPoint();
      if (leader) resolve(`${leader.getAddress()}:${leader.getPort()}`);
      else reject(error ?? new Error('the cluster has no leader'));
    });
  });
}
