#include "scull/dist/listener.h"

#include <grpcpp/grpcpp.h>
#include <openssl/pem.h>

#include "scull/base/error.h"
#include "scull/base/file_system.h"
#include "scull/dist/address.h"
#include "scull/dist/caller.h"
#include "scull/dist/wire.grpc.pb.h"

namespace scull::dist {
namespace {

/// gRPC would only say that it cannot listen.
void check_pair(const grpc::SslServerCredentialsOptions::PemKeyCertPair& pair,
                const ClusterSpec::Tls& tls) {
  const auto in_memory = [](const std::string& text) {
    return std::unique_ptr<BIO, int (*)(BIO*)>(
        BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  };
  const auto no_password = [](char*, int, int, void*) { return 0; };
  const std::unique_ptr<X509, void (*)(X509*)> certificate(
      PEM_read_bio_X509(in_memory(pair.cert_chain).get(), nullptr, no_password, nullptr),
      X509_free);
  if (!certificate)
    fail("runner.tls.certificate: {} is no certificate in PEM form", tls.certificate);
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(
      PEM_read_bio_PrivateKey(in_memory(pair.private_key).get(), nullptr, no_password, nullptr),
      EVP_PKEY_free);
  if (key && X509_check_private_key(certificate.get(), key.get()) == 1) return;
  fail("runner.tls.key: {} is not the certificate's key, in PEM form and without a password",
       tls.key);
}

std::shared_ptr<grpc::ServerCredentials> server_credentials(const ClusterSpec::Tls& tls) {
  if (tls.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.resize(1);
  options.pem_key_cert_pairs[0].private_key = local_file_system().read_all(tls.key);
  options.pem_key_cert_pairs[0].cert_chain = local_file_system().read_all(tls.certificate);
  check_pair(options.pem_key_cert_pairs[0], tls);
  return grpc::SslServerCredentials(options);
}

}  // namespace

class Listener::Service final : public wire::Server::Service {
 public:
  Service(Node& node, dist::Server& server) : node_(node), server_(server) {}

  grpc::Status Call(grpc::ServerContext* context,  // NOLINT(readability-identifier-naming)
                    grpc::ServerReaderWriter<wire::Reply, wire::Request>* stream) override {
    if (!has_token(*context)) return {grpc::StatusCode::UNAUTHENTICATED, "the token is wrong"};
    wire::Request request;
    if (!stream->Read(&request)) return {grpc::StatusCode::INVALID_ARGUMENT, "that is no request"};
    node_.traffic.bytes_received += static_cast<int64_t>(request.ByteSizeLong());
    const std::shared_ptr<const wire::Reply> reply =
        server_.answer(std::move(request), [context] { return context->IsCancelled(); });
    stream->WriteLast(*reply, {});
    node_.traffic.bytes_sent += reply->GetCachedSize();
    return grpc::Status::OK;
  }

  std::unique_ptr<grpc::Server> running;

 private:
  bool has_token(const grpc::ServerContext& context) const {
    const std::string& token = node_.placement.token;
    const auto given = context.client_metadata().find(kTokenHeader);
    if (given == context.client_metadata().end()) return token.empty();
    return is_same_token({given->second.data(), given->second.size()}, token);
  }

  Node& node_;
  dist::Server& server_;
};

Listener::Listener(Node& node, Server& server, const std::string& address)
    : service_(std::make_unique<Service>(node, server)) {
  if (node.placement.token.empty() && !is_loopback(address)) {
    fail(
        "{} would listen on {}, where other machines can reach it, and the job has no token. Set "
        "SCULL_TOKEN to one secret, such as from `openssl rand -hex 24`, for all of its processes",
        node.placement.self.name(), address);
  }
  // Each lane of each process may have a call waiting, and one that it has given up.
  const int callers = node.placement.workers + node.placement.shard_count();
  grpc::ResourceQuota quota;
  quota.SetMaxThreads(2 * static_cast<int>(Lane::kCount) * callers + 32);
  grpc::ServerBuilder builder;
  builder.SetResourceQuota(quota)
      .SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 3 * callers)
      .SetMaxReceiveMessageSize(static_cast<int>(node.spec.max_message_bytes))
      .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
      .AddChannelArgument(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1)
      .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 3'600'000)
      .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, node.stall_milliseconds())
      .AddListeningPort(address, server_credentials(node.spec.tls), &port_)
      .RegisterService(service_.get());
  service_->running = builder.BuildAndStart();
  if (service_->running && port_ != 0) return;
  fail<TransientError>(
      "{} cannot listen on {}. Is that an address of this machine, and does no twin of this "
      "process have the port?",
      node.placement.self.name(), address);
}

Listener::~Listener() {
  service_->running->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(200));
  service_->running.reset();
}

}  // namespace scull::dist
