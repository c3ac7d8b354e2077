#pragma once

#include <iterator>
#include <memory>
#include <optional>

#include "treadle/engine/request.h"

namespace treadle {

class EngineCore;
class Generation;

/// One request's output, as a range of pieces. Dropping it cancels the request. It keeps what it needs of its engine
/// alive. Where the request has failed, reading past its last piece throws the error.
class Stream {
 public:
  class Iterator {
   public:
    using value_type = Piece;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Stream& stream) : stream_(&stream), piece_(stream.next()) {}

    const Piece& operator*() const { return *piece_; }
    Iterator& operator++() {
      piece_ = stream_->next();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !piece_; }

   private:
    Stream* stream_;
    std::optional<Piece> piece_;
  };

  Stream(Stream&&) noexcept = default;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  Iterator begin() { return Iterator(*this); }
  static std::default_sentinel_t end() { return {}; }

  /// The next piece, stepping the engine until there is one. Nothing once the request has ended.
  std::optional<Piece> next();
  /// The next piece if it has been generated already.
  std::optional<Piece> poll();
  /// Steps the engine until the request ends.
  Result wait();
  /// Ends the request now, unless it has ended. What it has computed stays cached.
  void cancel();

  bool finished() const { return result().finish_reason.has_value(); }
  const Result& result() const;

 private:
  friend class Engine;
  Stream(std::shared_ptr<EngineCore> core, std::shared_ptr<Generation> generation);

  std::shared_ptr<EngineCore> core_;
  std::shared_ptr<Generation> generation_;
};

}  // namespace treadle
