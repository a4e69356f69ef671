// Models, and reading and writing them as Hugging Face folders and PEFT adapters. It needs nlohmann/json.
#pragma once

#include <graft/generic.hpp>
#include <graft/io/encoder_load.hpp>
#include <graft/io/export_gguf.hpp>
#include <graft/io/load.hpp>
#include <graft/io/peft_load.hpp>
#include <graft/io/peft_save.hpp>
#include <graft/io/save_model.hpp>
#include <graft/models/generate.hpp>
#include <graft/models/transfer.hpp>
