// Small host objects that a backend's tensors share: buffers' records, graph nodes, recipes.
#pragma once

#include <concepts>
#include <cstddef>
#include <memory_resource>
#include <new>
#include <utility>

#include <graft/backend/recycler.hpp>
#include <graft/core/on_failure.hpp>

namespace graft {

class Heap;

/// Counts are not atomic: one thread at a time uses a backend and its tensors.
class Shared {
public:
    Shared() = default;
    Shared(const Shared&) = delete;
    Shared& operator=(const Shared&) = delete;
    virtual ~Shared() = default;

    bool unique() const { return references_ == 1; }

private:
    friend Heap;

    Heap* heap_ = nullptr;
    Shared* next_dead_ = nullptr;
    std::size_t bytes_ = 0;
    Index references_ = 0;
};

class Heap {
public:
    template <std::derived_from<Shared> T>
    class Ref {
    public:
        Ref() = default;
        explicit Ref(T* object) : object_(object) {
            if (object_ != nullptr) retain(object_);
        }
        Ref(const Ref& other) : Ref(other.object_) {}
        Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
        template <std::derived_from<T> U>
        Ref(const Ref<U>& other) : Ref(other.get()) {}
        Ref& operator=(const Ref& other) {
            if (this != &other) *this = Ref{other};
            return *this;
        }
        // It releases here, not by a swap: within a template, Clang 14 never destroys the temporary of `ref = {}`.
        Ref& operator=(Ref&& other) noexcept {
            release(std::exchange(object_, std::exchange(other.object_, nullptr)));
            return *this;
        }
        ~Ref() { release(object_); }

        T* get() const { return object_; }
        T* operator->() const { return object_; }
        explicit operator bool() const { return object_ != nullptr; }

    private:
        T* object_ = nullptr;
    };

    explicit Heap(std::pmr::memory_resource* source) : memory_(source) {}

    template <std::derived_from<Shared> T, class... Arguments>
    Ref<T> make(Arguments&&... arguments) {
        static_assert(alignof(T) <= alignof(std::max_align_t));
        void* const place = memory_.allocate(sizeof(T));
        OnFailure give_back{[&] { memory_.deallocate(place, sizeof(T)); }};
        T* const object = new (place) T(std::forward<Arguments>(arguments)...);
        give_back.dismiss();
        object->heap_ = this;
        object->bytes_ = sizeof(T);
        ++live_;
        return Ref<T>{object};
    }

    Index live_objects() const { return live_; }

    /// For short lists that live within a step. It keeps what is freed, so a warm step makes no call to the system.
    std::pmr::memory_resource* resource() { return &memory_; }

private:
    static void retain(Shared* object) { ++object->references_; }

    [[gnu::noinline]] static void release(Shared* object) {
        if (object != nullptr && --object->references_ == 0) object->heap_->destroy(object);
    }

    // Destroying a node releases the one before it. Those wait in a list, so a deep graph needs no deep stack.
    void destroy(Shared* object) {
        object->next_dead_ = std::exchange(dead_, object);
        if (std::exchange(destroying_, true)) return;
        while (dead_ != nullptr) {
            Shared* const dead = std::exchange(dead_, dead_->next_dead_);
            const std::size_t bytes = dead->bytes_;
            dead->~Shared();
            memory_.deallocate(dead, bytes);
            --live_;
        }
        destroying_ = false;
    }

    Recycler memory_;
    Shared* dead_ = nullptr;
    Index live_ = 0;
    bool destroying_ = false;
};

template <std::derived_from<Shared> T>
using Ref = Heap::Ref<T>;

}  // namespace graft
